"""The catalog reads these files, since the rungs are among them. Their planners are OnePass and PlanFile."""

from harness.frontends.front_end import FrontEnd
from harness.kernels.catalog import kernel_from_file

DECLARED = FrontEnd(
    accepts=lambda path: kernel_from_file(path).declares_launch, open=lambda path, _: kernel_from_file(path)
)
