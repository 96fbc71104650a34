from typing import Annotated

from typer import Option

from harness.api.checking import run_mutate
from harness.cli.console import OutputFlags
from harness.cli.kernel_flags import KernelFlags
from harness.cli.run_flags import DeviceFlags


def command(
    which: KernelFlags,
    where: DeviceFlags,
    output: OutputFlags,
    sample: Annotated[int | None, Option(min=1, metavar="N", help="So many, drawn by the seed. Default: all.")] = None,
    skip: Annotated[list[str] | None, Option(metavar="PROPERTY,...", help="As for `ladder check`.")] = None,
) -> None:
    """Test the checker: break kernels in small ways, and see each caught. No KERNEL: the first nine rungs."""
    output.finish(run_mutate(which, where, output, sample, skip or []))
