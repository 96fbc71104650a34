from typing import Annotated

from typer import Option

from harness.api.measuring import run_bench
from harness.cli.console import OutputFlags
from harness.cli.kernel_flags import KernelFlags
from harness.cli.run_flags import DeviceFlags, ProblemFlags, TimingFlags


def command(
    which: KernelFlags,
    what: ProblemFlags,
    how: TimingFlags,
    where: DeviceFlags,
    output: OutputFlags,
    cpu: Annotated[bool, Option("--cpu", help="Add a scalar CPU loop and NumPy as rows.")] = False,
    tuned: Annotated[bool, Option("--tuned", help="Use what `ladder tune` found for this card and shape.")] = False,
    debug: Annotated[bool, Option("--debug", help="Compile with -G: for a debugger, and far slower.")] = False,
) -> None:
    """Verify kernels and time them beside cuBLAS."""
    output.finish(run_bench(which, what, how.options(), where, output, cpu=cpu, winners=tuned, debug=debug))
