"""Decides how often to launch, and when to stop."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.model.problem import Problem

LAUNCHES = 10
LONG_LAUNCH_MS = 20
BRIEF_TRIAL_MS = 2
LEAST_FOR_SPREAD = 5  # fewer trials cannot show that a median is stable
MOST_TRIALS = 60
BUDGET_SECONDS = 0.15  # from the first trial on; the least number of trials is run regardless
BRIEF_SECONDS = 0.5  # a brief timing ends here, even short of its least number of trials
# Back to back, trials drive a tensor-core kernel into the power limit after a varying time, and its median then differs
# by a tenth from run to run. So every kernel rests between trials, and `held` measures the power limit.
REST, LONGEST_REST = 2, 0.1  # as a multiple of the trial's length, and in seconds
STABLE = 0.002  # the median's standard error, as a share of it


@dataclass(frozen=True)
class Timing:
    """The milliseconds per launch."""

    minimum: float
    median: float
    spread: float  # the interquartile range over the median
    trials: int

    def fields(self, problem: Problem) -> dict[str, Any]:
        """Return the fields of a Result that give its speed."""
        return {
            "min_ms": self.minimum,
            "median_ms": self.median,
            "spread": self.spread,
            "trials": self.trials,
            "gflops": gflops(problem, self.median),
            "gb_per_s": problem.least_bytes / self.median / 1e6 if self.median and problem.alpha else None,
        }


def gflops(problem: Problem, ms: float) -> float | None:
    """Return the rate, or None where alpha is 0, since then nothing is multiplied."""
    return 2 * problem.multiply_adds / ms / 1e6 if ms and problem.alpha else None


def launches_for(one_launch_ms: float, brief: bool = False) -> int:
    trial_ms = BRIEF_TRIAL_MS if brief else LAUNCHES * LONG_LAUNCH_MS
    return max(1, min(LAUNCHES, int(trial_ms / max(one_launch_ms, 1e-6))))


def summarise(samples: list[float]) -> Timing:
    median = statistics.median(samples)
    low, _, high = statistics.quantiles(samples, method="inclusive") if len(samples) > 1 else samples * 3
    return Timing(min(samples), median, (high - low) / median if median else 0.0, len(samples))


def measure(trial: Callable[[], float], least_trials: int, brief: bool = False) -> Timing:
    start = time.monotonic()
    samples = []
    while True:
        began = time.monotonic()
        samples.append(trial())
        timing, now = summarise(samples), time.monotonic()
        # For normal noise the median's standard error is 0.93 interquartile ranges over the root of the count.
        stable = len(samples) >= LEAST_FOR_SPREAD and timing.spread / len(samples) ** 0.5 <= STABLE
        enough = brief or stable or len(samples) >= MOST_TRIALS or now - start > BUDGET_SECONDS
        if (len(samples) >= least_trials and enough) or (brief and now - start > BRIEF_SECONDS):
            return timing
        if not brief:
            time.sleep(min(REST * (now - began), LONGEST_REST))


def held(replay: Callable[[], float], seconds: float) -> float:
    """Average back-to-back replays for `seconds`, which shows what the power limit allows."""
    end = time.monotonic() + seconds
    samples = [replay()]
    while time.monotonic() < end:
        samples.append(replay())
    return statistics.fmean(samples)
