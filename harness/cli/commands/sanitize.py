from typing import Annotated

from typer import Option

from harness.api.checking import run_sanitize
from harness.cli.console import OutputFlags
from harness.cli.kernel_flags import KernelFlags
from harness.cli.run_flags import DeviceFlags, EpilogueFlags, TypeFlag


def command(
    which: KernelFlags,
    where: DeviceFlags,
    fused: EpilogueFlags,
    output: OutputFlags,
    size: Annotated[str | None, Option(metavar="[BATCHx]MxNxK,...", help="Replace the built-in sizes.")] = None,
    dtype: TypeFlag = None,
) -> None:
    """Find overruns, races, uninitialised reads and divergent barriers. No KERNEL: the GEMM and GEMV rungs."""
    output.finish(run_sanitize(which, where, output, size, dtype, fused))
