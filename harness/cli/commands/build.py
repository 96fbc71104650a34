import re
from typing import Annotated, cast, get_args

from typer import Option

from harness.api.measuring import run_build
from harness.cli.console import OutputFlags
from harness.cli.kernel_flags import KernelFlags
from harness.errors import BadInput
from harness.model.source import Mode


def _architecture(text: str) -> int:
    if not (match := re.fullmatch(r"(?:sm_?)?([0-9]{1,2})\.?([0-9])a?", text.strip().lower())):
        raise BadInput(f"--arch takes names such as sm_89, not '{text}'")
    return int(match[1] + match[2])


def command(
    which: KernelFlags,
    output: OutputFlags,
    arch: Annotated[str, Option(metavar="sm_89,...", help="Architectures to compile for.")] = "sm_90",
    mode: Annotated[
        str, Option(metavar="release|profile|debug", help="profile adds -lineinfo; debug adds -G.")
    ] = "release",
) -> None:
    """Compile kernels, and show their registers, shared memory and spills. Needs no GPU. No KERNEL: all of cu/."""
    if mode not in get_args(Mode):
        raise BadInput(f"--mode is one of {', '.join(get_args(Mode))}, not '{mode}'")
    architectures = list(dict.fromkeys(map(_architecture, arch.split(","))))
    output.finish(run_build(which, architectures, cast(Mode, mode), output))
