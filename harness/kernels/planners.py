"""The ways in which a kernel's launch is known. function.py and wrapped.py add two more."""

import functools
import runpy
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from harness.model.device import Device
from harness.model.plan import Call, EntryFinder, Plan, one_block_a_tile
from harness.model.problem import Problem


@functools.cache
def borrow(path: Path, name: str) -> Callable[..., Any]:
    """A function of a plan file. Those lie beside their kernels, where `import` does not look."""
    return runpy.run_path(str(path))[name]


class Planner:
    """Planners travel to the worker process, so they must pickle. A tuning journal's name depends on their repr."""

    runs_host_code: ClassVar[bool] = False  # of the user's, which picks its own streams and may keep state
    has_cuda_source: ClassVar[bool] = True
    varies_by_problem: ClassVar[bool] = False  # it may compile other code for each

    def __call__(self, problem: Problem, device: Device, entry: EntryFinder) -> Plan:
        raise NotImplementedError

    def around(self) -> tuple[str, str]:
        """Generated text that goes before and after the kernel's file."""
        return "", ""

    def files(self) -> list[Path]:
        """Those that it reads, beside the kernel's source."""
        return []

    def fingerprint(self) -> str:
        """All that tells it from another, apart from its files."""
        return repr(self)

    def launch_flags(self) -> dict[str, str]:
        """As the user gave them, by name."""
        return {}

    def argument(self, file: str) -> str:
        """How a command names a kernel in that file."""
        return file


@dataclass(frozen=True)
class OnePass(Planner):
    """The plan that follows from a LAUNCH line: one block a tile of C."""

    def __call__(self, problem: Problem, device: Device, entry: EntryFinder) -> Plan:
        return one_block_a_tile(entry("matVec" if problem.op == "gemv" else "matMult"), problem)


@dataclass(frozen=True)
class PlanFile(Planner):
    """The function `plan(problem, device, entry)` in the .py file beside a rung."""

    path: Path
    varies_by_problem = True

    def __call__(self, problem: Problem, device: Device, entry: EntryFinder) -> Plan:
        return borrow(self.path, "plan")(problem, device, entry)

    def files(self) -> list[Path]:
        return [self.path]

    def fingerprint(self) -> str:
        return repr("")  # a moved folder is the same kernel


@dataclass(frozen=True)
class Routine(Planner):
    """A library call that the back end offers."""

    name: str
    has_cuda_source = False

    def __call__(self, problem: Problem, device: Device, entry: EntryFinder) -> Plan:
        call = Call(self.name, problem)
        call.require_fit(device)
        return Plan((call,))
