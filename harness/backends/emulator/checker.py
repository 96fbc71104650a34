"""The emulator with its checker watching. The C++ half is in cu/emulator/checker/."""

import ctypes
from typing import Any

from harness.backends.emulator.backend import Emulator
from harness.backends.emulator.build import RUNTIME, instrumented
from harness.backends.emulator.library import Library
from harness.backends.emulator.lines import Line, source_lines
from harness.backends.protocol import Buffers
from harness.model.fault import Finding
from harness.model.plan import Pass, Plan
from harness.model.source import CompilerOptions

CHECKER = instrumented(RUNTIME / "checker" / "checker.cpp", level="-O0", flags=("-fsanitize=bounds,alignment",))

# In the order of enum Fault: the property at stake, and whether it is a fault by itself.
_FAULTS = [(name, True) for name in ("bounds", "alignment", "inputs", "races", "uninitialised", "barriers")]
_FAULTS += [("barriers", False), ("beta-zero", False)]


class _Finding(ctypes.Structure):
    _fields_ = (("message", ctypes.c_char * 400), ("other_site", ctypes.c_uint64), ("sites", ctypes.c_uint64 * 12))


def _trail(lines: list[Line]) -> str:
    return " from ".join(f"{line.path.name}:{line.number}" for line in dict.fromkeys(lines[:1] + lines[-1:]))


def _described(library: Library, raw: Any, name: str, certain: bool) -> Finding:
    """It is placed in the kernel's own file, if the way to it leads through there."""
    sites = [site for site in raw.sites if site]
    lines = source_lines(library, [*sites, raw.other_site])
    trail, other = [line for site in sites for line in lines[site]], lines[raw.other_site]
    own = next((line for line in trail if line.path == library.source.path), trail[0] if trail else None)
    message = raw.message.decode(errors="replace").replace("@", f" at {_trail(other)}" if other else "")
    if trail and own != trail[0]:
        message += f" (in {_trail(trail[:1])})"
    return Finding(name, message, own.path if own else None, own.number if own else None, certain)


class CheckedEmulator(Emulator):
    """`findings` gathers the first of each kind, over all launches. A fault that must not happen raises Crash too."""

    def __init__(self, options: CompilerOptions, poison: int) -> None:
        """`poison` is the word that fills global memory which nothing has written."""
        super().__init__(options, CHECKER)
        self._poison = poison
        self.findings: dict[tuple[str, bool], Finding] = {}

    def launch(self, plan: Plan, buffers: Buffers) -> None:
        for step in plan.steps:
            assert isinstance(step, Pass)
            library = self.libraries[step.entry.source]
            library.code.ladder_set_poison(ctypes.c_uint32(self._poison))
            try:
                super().launch(Plan((step,)), buffers)
            finally:
                library.code.ladder_findings.restype = ctypes.POINTER(_Finding * len(_FAULTS))
                for raw, fault in zip(library.code.ladder_findings().contents, _FAULTS, strict=True):
                    if raw.message and fault not in self.findings:
                        self.findings[fault] = _described(library, raw, *fault)
