"""A kernel that is planned for an older card, as under --as-arch, so that one run can hold several of those."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.kernels.kernel import Kernel
from harness.model.device import Device
from harness.model.plan import Entry, Plan
from harness.model.problem import Problem
from harness.model.source import Source


@dataclass(frozen=True)
class StandIn(Kernel):
    arch: int = 75

    @classmethod
    def of(cls, kernel: Kernel, arch: int) -> "StandIn":
        changes: dict[str, Any] = {
            "name": f"{kernel.name} as sm_{arch}",
            "tensor_cores": kernel.tensor_cores and arch >= 80,
            "arch": arch,
        }
        return cls(**vars(kernel) | changes)

    def plan(self, problem: Problem, device: Device, load: Callable[[Source, str], Entry]) -> Plan:
        return super().plan(problem, device.as_arch(self.arch), load)
