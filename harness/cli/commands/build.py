import re
from typing import Annotated, cast, get_args

from typer import Option

from harness.cli.console import OutputFlags, say
from harness.cli.kernel_flags import KernelFlags
from harness.errors import BadInput
from harness.model.result import exit_status
from harness.model.source import Mode
from harness.output.build import build_text
from harness.run.build import all_sources, build, compiler_as_device
from harness.run.environment import make_record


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
    kernels = which.kernels() if which.names else [kernel.with_params(which.macros()) for kernel in all_sources()]
    options = which.options(cast(Mode, mode))
    device = compiler_as_device()
    say(f"Compiling in {mode} mode with nvcc {device.versions['toolkit']}")
    record = make_record(build(kernels, architectures, options), device, options, None)
    output.finish(record, build_text(record), exit_status(record.results, which.named(kernels)))
