"""How a kernel is run: on which data, and how it is timed."""

from dataclasses import dataclass
from pathlib import Path

from harness.model.device import Device
from harness.model.problem import Precision, Problem


@dataclass(frozen=True)
class RunSettings:
    seed: int = 0
    data: str = "uniform"  # a kind in harness.verify.distributions
    inputs: Path | None = None  # the user's own arrays, in place of `data`
    verify: bool = True
    time: bool = True
    warm: bool = False
    reps: int = 5  # the least number of trials
    brief: bool = False  # short trials, and at most `reps` of them: enough to rank the configurations of a sweep
    hold: float = 0.0  # seconds of back-to-back launches after the trials
    timeout: float | None = None
    streams: int | None = None  # if set, the run is timed from host to host
    misalign: int = 0  # elements by which A, B and C start past a 256-byte boundary, on a device that allows it
    precision: Precision = "fp32"
    zero_c: bool = False  # with beta 0, C starts as zeros and not as NaN

    def time_limit(self, problem: Problem, device: Device) -> float:
        """Return the seconds that one launch, or one replay of launches, may take."""
        if self.timeout is not None:
            return self.timeout
        padded = max(problem.m, 32) * max(problem.n, 32) * max(problem.k, 32)
        return 10 + padded / device.slowest_rate
