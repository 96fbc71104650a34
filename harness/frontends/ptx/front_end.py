"""Takes the files that end in .ptx."""

from harness.frontends.cuda.user_file import kernels_in
from harness.frontends.front_end import FrontEnd
from harness.kernels.catalog import kernel_from_file
from harness.model.source import PTX_SUFFIX

PTX = FrontEnd(lambda path: path.suffix == PTX_SUFFIX, lambda path, _: kernel_from_file(path), kernels_in)
