"""Things that compile and run plans. Nothing outside this package asks which one it has."""

import importlib
from dataclasses import dataclass, field, replace

from harness.backends.protocol import Backend
from harness.errors import BadInput, Unavailable
from harness.model.source import CompilerOptions

# Each module has `create(target)`. They are imported late, since their packages are optional.
_MODULES = {
    "cuda": "harness.backends.cuda.backend",
    "emulator": "harness.backends.emulator.backend",
    "opencl": "harness.backends.opencl.backend",
    "host": "harness.backends.host",
}
TIMED_BACKENDS = ("cuda", "opencl")  # those whose devices time a kernel's source


@dataclass(frozen=True)
class Target:
    """The user's choice of back end, device and compiler options."""

    backend: str = "auto"
    device: int = 0
    options: CompilerOptions = field(default_factory=CompilerOptions)


def open_backend(target: Target) -> Backend:
    """`auto` is the GPU if there is one, and else the emulator, whose device then says why."""
    if target.backend == "auto":
        try:
            return open_backend(replace(target, backend="cuda"))
        except Unavailable as reason:
            emulator = open_backend(replace(target, backend="emulator"))
            emulator.device = replace(emulator.device, note=str(reason))
            return emulator
    if target.backend not in _MODULES:
        raise BadInput(f"no back end is named '{target.backend}'; there are auto, {', '.join(_MODULES)}")
    backend: Backend = importlib.import_module(_MODULES[target.backend]).create(target)
    return backend
