"""Takes any file that no other front end accepts."""

from harness.frontends.cuda.user_file import kernels_in
from harness.frontends.front_end import FrontEnd
from harness.kernels.catalog import kernel_from_file

CUDA = FrontEnd(accepts=lambda _: True, open=lambda path, _: kernel_from_file(path), kernels=kernels_in)
