"""A kernel: a source, its parameters, and a way to plan a launch."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from harness.errors import BadInput, Unavailable
from harness.kernels.declaration import read_declaration
from harness.kernels.wrapped import Wrapped
from harness.model.algebra import is_portable
from harness.model.device import Device
from harness.model.plan import Call, Entry, EntryFinder, Pass, Plan, borrow, one_block_a_tile
from harness.model.problem import Operation, Problem
from harness.model.repack import with_packed_copies
from harness.model.source import Source
from harness.model.supported import SupportedProblems
from harness.system.paths import CU


class Planner(Protocol):
    """Planners travel to the worker process, so they must pickle."""

    def __call__(self, problem: Problem, device: Device, entry: EntryFinder) -> Plan: ...


@dataclass(frozen=True)
class OnePass:
    """The plan that follows from a LAUNCH line: one block a tile of C."""

    def __call__(self, problem: Problem, device: Device, entry: EntryFinder) -> Plan:
        return one_block_a_tile(entry("matVec" if problem.op == "gemv" else "matMult"), problem)


@dataclass(frozen=True)
class PlanFile:
    """The function `plan(problem, device, entry)` in the .py file beside a rung."""

    path: Path

    def __call__(self, problem: Problem, device: Device, entry: EntryFinder) -> Plan:
        return borrow(self.path, "plan")(problem, device, entry)


@dataclass(frozen=True)
class Routine:
    """A library call that the back end offers."""

    name: str

    def __call__(self, problem: Problem, device: Device, entry: EntryFinder) -> Plan:
        if self.name not in device.routines:
            raise Unavailable(f"{self.name} does not run on {device.name}")
        return Plan((Call(self.name, problem),))


def spelled(params: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())


@functools.cache
def _needs(path: Path) -> str:
    """Read once, as a back end compiles a source once."""
    return read_declaration(path).needs


@dataclass(frozen=True)
class Kernel:
    name: str
    planner: Planner
    path: Path | None = None  # None for a library routine
    op: Operation = "gemm"
    summary: str = ""
    place: int | None = None  # in its ladder
    needs: str = ""  # the least architecture
    takes_strides: bool = False
    tensor_cores: bool = False
    ceiling: str = "fp32"  # the one in harness.run.ceilings that bounds it, if any
    space: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # macro -> values worth trying
    params: Mapping[str, str] = field(default_factory=dict)  # macros set for this run
    supported: SupportedProblems = field(default_factory=SupportedProblems)

    @property
    def is_ours(self) -> bool:
        """A rung or a library routine, as opposed to a user's file."""
        return self.path is None or self.path.is_relative_to(CU)

    @property
    def usual_problem(self) -> Problem:
        return self.supported.nearest(Problem(128, 1 if self.op == "gemv" else 128, 128, op=self.op))

    def with_params(self, params: Mapping[str, str]) -> "Kernel":
        return replace(self, params={**self.params, **params}) if self.path else self

    def source(self) -> Source:
        assert self.path is not None, "a library routine has no source"
        if self.path.suffix == ".py":
            raise Unavailable("a Python function has no CUDA source")
        around = (self.planner.before, self.planner.after) if isinstance(self.planner, Wrapped) else ()
        return Source(self.path, tuple(sorted(self.params.items())), self.needs, *around)

    def require_supported(self, problem: Problem) -> None:
        if not self.supported.covers(problem):
            nearest = self.supported.nearest(problem)
            raise BadInput(
                f"{self.name} is only for {' and '.join(self.supported.limits(self.op))}: "
                f"try --size {nearest.size} --alpha {nearest.alpha:g} --beta {nearest.beta:g}"
            )

    def plan(self, problem: Problem, device: Device, load: Callable[[Source, str], Entry]) -> Plan:
        """`load` compiles a source and returns one of its entries."""
        if not device.supports(self.needs):
            raise Unavailable(f"needs {self.needs}, and {device.name} is sm_{device.arch}")
        if not (problem.algebra.is_ordinary or is_portable(self.path)):
            raise Unavailable(
                f"computes float32 plus-times only; {problem.algebra} needs a portable kernel, such as k2"
            )
        self.require_supported(problem)

        def entry(
            name: str, file: Path | None = None, *, before: str = "", after: str = "", **defines: int | str
        ) -> Entry:
            path = file or self.path
            assert path is not None, "a library routine has no source"
            macros = problem.algebra.macros() | {key: str(value) for key, value in defines.items()}
            if path == self.path:
                macros.update(self.params)
            return load(Source(path, tuple(sorted(macros.items())), _needs(path), before, after), name)

        if problem.m == 0 or problem.n == 0:
            self.planner(replace(problem.packed(), m=1, n=1), device, entry)  # it still has to compile
            return Plan()
        if self.takes_strides:
            plan = self.planner(problem, device, entry)
        else:
            plan = with_packed_copies(problem, entry, lambda packed: self.planner(packed, device, entry))
        steps = tuple(step for step in plan.steps if not (isinstance(step, Pass) and 0 in step.grid))
        for step in steps:
            if isinstance(step, Pass):
                step.require_fit(device)
        return replace(plan, steps=steps)
