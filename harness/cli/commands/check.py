from typing import Annotated

from typer import Option

from harness.api.checking import run_check
from harness.cli.console import OutputFlags
from harness.cli.kernel_flags import KernelFlags
from harness.cli.run_flags import DeviceFlags


def command(
    which: KernelFlags,
    where: DeviceFlags,
    output: OutputFlags,
    skip: Annotated[list[str] | None, Option(metavar="PROPERTY,...", help="Leave these out of the claim.")] = None,
    only: Annotated[list[str] | None, Option(metavar="PROPERTY,...", help="Test these alone.")] = None,
    size: Annotated[str | None, Option(metavar="35x79x19,...", help="In place of the built-in sizes.")] = None,
) -> None:
    """Say, property by property, whether a kernel is right. This runs the file's code: it is no sandbox."""
    output.finish(run_check(which, where, output, skip or [], only or [], size))
