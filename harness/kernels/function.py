"""The planner for a Python function, `my.py:function`, called as function(a, b, c, alpha, beta) on GPU arrays."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import Unavailable
from harness.kernels.planners import Entries, Origin, Planner
from harness.model.device import Device
from harness.model.plan import Call, Plan
from harness.model.problem import Problem

ROUTINE = "python"  # in Device.routines


@dataclass(frozen=True)
class Function(Planner):
    path: Path
    name: str
    runs_host_code = True
    has_cuda_source = False

    def argument(self, file: str) -> str:
        return f"{file}:{self.name}"

    def origin(self) -> Origin:
        return Origin("declared", "the function launches for itself")

    def __call__(self, problem: Problem, device: Device, entry: Entries) -> Plan:
        if ROUTINE not in device.routines:
            raise Unavailable(f"a Python function needs an NVIDIA GPU, and this is {device.name}")
        entry(self.name)  # imports the file, outside any launch's time limit
        return Plan((FunctionCall(ROUTINE, problem, function=self),))


@dataclass(frozen=True)
class FunctionCall(Call):
    function: Function = field(kw_only=True)
    runs_host_code = True
