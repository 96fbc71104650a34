"""Takes the files that end in .ptx."""

import functools
from dataclasses import replace

from harness.frontends.cuda.front_end import CUDA
from harness.frontends.cuda.user_file import kernels_in
from harness.frontends.ptx.program import PtxProgram
from harness.model.source import PTX_SUFFIX

PTX = replace(
    CUDA, accepts=lambda path: path.suffix == PTX_SUFFIX, kernels=functools.partial(kernels_in, reader=PtxProgram)
)
