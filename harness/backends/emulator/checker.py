"""The emulator with its checker watching. The C++ half is in native/checker/."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

from harness.backends.emulator.backend import Emulator
from harness.backends.emulator.build import Tool, instrumented
from harness.backends.emulator.library import Library
from harness.backends.protocol import Buffers
from harness.errors import Misaligned, SourceLine
from harness.model.fault import Fault, FaultKind
from harness.model.plan import Pass
from harness.model.problem import Operand
from harness.model.source import CompilerOptions
from harness.system.paths import EMULATOR_CPP

CHECKER = instrumented(
    EMULATOR_CPP / "checker" / "checker.cpp",
    level="-O0",
    flags=("-fsanitize=bounds,alignment",),
    keeps_unused_loads=True,
)

# In the order of enum Fault in findings.h.
_KINDS = (
    FaultKind.OUT_OF_BOUNDS,
    FaultKind.MISALIGNED,
    FaultKind.INPUT_WRITTEN,
    FaultKind.RACE,
    FaultKind.RACE_BETWEEN_BLOCKS,
    FaultKind.UNINITIALISED,
    FaultKind.DIVERGENT_BARRIER,
    FaultKind.EARLY_RETURN,
    FaultKind.READS_C,
    FaultKind.LOST_STORE,
)


class _Operand(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("item_bytes", ctypes.c_uint), ("is_written", ctypes.c_uint))


class _Finding(ctypes.Structure):
    _fields_ = (("message", ctypes.c_char * 400), ("other_site", ctypes.c_uint64), ("sites", ctypes.c_uint64 * 12))


def _trail(lines: Sequence[SourceLine]) -> str:
    return " from ".join(f"{line.path.name}:{line.number}" for line in dict.fromkeys([*lines[:1], *lines[-1:]]))


def _described(library: Library, raw: Any, kind: FaultKind) -> Fault:
    """Describes a finding, at a line of the kernel's own file if the calls that led to it pass through there."""
    sites = [site for site in raw.sites if site]
    lines = library.lines([*sites, raw.other_site])
    trail, other = [line for site in sites for line in lines[site]], lines[raw.other_site]
    own = next((line for line in trail if line.path == library.source.path), trail[0] if trail else None)
    message = raw.message.decode(errors="replace").replace("@", f" at {_trail(other)}" if other else "")
    if trail and own != trail[0]:
        message += f" (in {_trail(trail[:1])})"
    return Fault(kind, message, own)


class CheckedEmulator(Emulator):
    """Gathers in `faults` the first fault of each kind, over all launches. An illegal access also raises Crash."""

    def __init__(self, options: CompilerOptions, poison: int, tool: Tool = CHECKER) -> None:
        """`poison` is the 4-byte word that fills unwritten global memory."""
        super().__init__(options, tool)
        self._poison = poison
        self.operands: Mapping[str, Operand] = {}  # they say which buffers are inputs, and how large an element is
        self.reverses_blocks = False
        self.faults: dict[FaultKind, Fault] = {}

    def run_pass(self, step: Pass, buffers: Buffers, clusters: Sequence[int] | None = None) -> None:
        library = self.libraries[step.entry.source]
        described = [_Operand(name.encode(), x.element.itemsize, x.is_written) for name, x in self.operands.items()]
        operands = (_Operand * len(described))(*described)
        library.code.ladder_describe_buffers(ctypes.c_uint32(self._poison), operands, ctypes.c_size_t(len(operands)))
        library.code.ladder_reverse_blocks(self.reverses_blocks)
        try:
            super().run_pass(step, buffers, clusters)
        except Misaligned as error:
            self.faults[FaultKind.MISALIGNED] = Fault(FaultKind.MISALIGNED, str(error))
            raise
        finally:
            library.code.ladder_findings.restype = ctypes.POINTER(_Finding * len(_KINDS))
            for raw, kind in zip(library.code.ladder_findings().contents, _KINDS, strict=True):
                if raw.message and kind not in self.faults:
                    self.faults[kind] = _described(library, raw, kind)
