"""A file that declares no launch. Generated text around it instantiates its kernel; the launch comes from flags."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.errors import BadInput, LaunchError
from harness.kernels.grid import grid_for
from harness.kernels.planners import Planner
from harness.model.device import Device
from harness.model.plan import Argument, Entry, EntryFinder, Pass, Plan, Pointer, ceil_div
from harness.model.problem import Problem
from harness.model.source import WRAPPED, Source
from harness.system.paths import SUPPORT

_KINDS_BYTES = 16
_INTEGERS: dict[str, Callable[[Any], Argument]] = {"i": np.int32, "u": np.uint32, "l": np.int64, "L": np.uint64}
_REALS: dict[str, Callable[[Any], Argument]] = {"f": np.float32, "d": np.float64}


@dataclass(frozen=True)
class Geometry:
    """The launch flags as they were typed. All but `grid` are C++, and may use the file's macros."""

    entry: str | None = None
    block: str | None = None
    tile: str | None = None
    row_axis: str | None = None
    grid: str | None = None
    shared: str | None = None


@dataclass(frozen=True)
class WrappedEntry(Entry):
    kinds: str = ""  # a letter for each parameter's type, as in wrapped.cuh


def declared_entry(source: Source, name: str, declaration: bytes) -> Entry:
    """`declaration` holds the object that LAUNCH, or the wrapper, left in the compiled code."""
    entry = Entry.declared(source, name, declaration[: Entry.DECLARATION.size])
    if not source.is_wrapped:
        return entry
    kinds = declaration[Entry.DECLARATION.size :].partition(b"\0")[0].decode()
    return WrappedEntry(**vars(entry), kinds=kinds)


def declaration_bytes(source: Source) -> int:
    return Entry.DECLARATION.size + (_KINDS_BYTES if source.is_wrapped else 0)


@dataclass(frozen=True)
class Wrapped(Planner):
    name: str  # of the function, without namespaces or template arguments
    roles: tuple[str, ...]
    geometry: Geometry

    def launch_flags(self) -> dict[str, str]:
        return {flag: value for flag, value in vars(self.geometry).items() if value is not None}

    def around(self) -> tuple[str, str]:
        """Each value stands on a line named for its flag, so that a compiler's message says which is at fault."""
        flags = self.geometry
        return f'#include "{(SUPPORT / "wrapped.cuh").as_posix()}"', (
            f'#line 1 "--block"\nconstexpr LadderPair ladder_block = ladder_pair({flags.block});\n'
            f'#line 1 "--tile"\nconstexpr LadderPair ladder_tile = ladder_pair({flags.tile or "32, 32"});\n'
            f'#line 1 "--shared"\nconstexpr int ladder_shared = ({flags.shared or 0});\n'
            f'#line 1 "--entry"\nLADDER_WRAP({WRAPPED}, {flags.entry})\n'
        )

    def _arguments(self, problem: Problem, kinds: str) -> tuple[Argument, ...]:
        if len(kinds) != len(self.roles):
            raise BadInput(
                f"{self.name} has {len(kinds)} parameters once compiled, but its text shows {len(self.roles)}"
            )
        sizes = {"M": problem.m, "N": problem.n, "K": problem.k, "lda": problem.k, "ldb": problem.n, "ldc": problem.n}
        scalars = {"alpha": np.float32(problem.alpha), "beta": np.float32(problem.beta)}
        arguments: list[Argument] = []
        for role, kind in zip(self.roles, kinds, strict=True):
            if role in sizes and kind in _INTEGERS:
                arguments.append(_INTEGERS[kind](sizes[role]))
            elif role in scalars and kind in _REALS:
                arguments.append(_REALS[kind](scalars[role]))
            elif role in problem.layouts and kind == "p":
                arguments.append(Pointer(role))
            else:
                wanted = (
                    "an integer of 32 or 64 bits" if role in sizes else "a float" if role in scalars else "a float*"
                )
                raise BadInput(f"parameter {len(arguments) + 1} of {self.name} stands for {role}, and must be {wanted}")
        return tuple(arguments)

    def _grid(self, problem: Problem, tile: tuple[int, int]) -> tuple[int, ...]:
        gemv = problem.op == "gemv"
        if self.geometry.grid:
            return grid_for(self.geometry.grid, {"M": problem.m, "N": problem.k if gemv else problem.n, "K": problem.k})
        down, across = ceil_div(problem.m, tile[0]), ceil_div(problem.n, tile[1])
        return (down, across) if (self.geometry.row_axis or ("x" if gemv else "y")) == "x" else (across, down)

    def __call__(self, problem: Problem, device: Device, entry: EntryFinder) -> Plan:
        before, after = self.around()
        kernel = entry(self.name, before=before, after=after)
        assert isinstance(kernel, WrappedEntry)
        if min(*kernel.block, *kernel.tile) < 1 or kernel.shared_bytes < 0:
            raise BadInput("--block and --tile must be at least 1, and --shared at least 0")
        if (threads := kernel.block[0] * kernel.block[1]) > 1024:
            raise LaunchError(f"--block asks for {threads:,} threads; a block has at most 1024")
        return Plan((Pass(kernel, self._grid(problem, kernel.tile), self._arguments(problem, kernel.kinds)),))
