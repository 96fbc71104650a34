"""Decides whether one time differs from another by more than their noise."""

import math
from dataclasses import dataclass
from typing import Literal

from harness.model.result import Result

# What one run cannot measure: the drift between runs, from clocks, heat and where buffers land.
DRIFT = 0.02
STANDARD_ERRORS = 3

Direction = Literal["faster", "slower", "same"]


@dataclass(frozen=True)
class Change:
    ratio: float  # the new time over the old
    noise: float  # a share of the faster of the two

    @property
    def direction(self) -> Direction:
        if self.ratio > 1 + self.noise:
            return "slower"
        return "faster" if self.ratio * (1 + self.noise) < 1 else "same"


def _standard_error(result: Result) -> float:
    """Return the median's relative standard error. Without a spread, use the gap from median to minimum."""
    if result.spread is not None:
        return 0.93 * result.spread / math.sqrt(result.trials or 1)
    return 1 - result.min_ms / result.median_ms if result.min_ms and result.median_ms else 0.0


def change_between(old: Result, new: Result, drift: float = DRIFT) -> Change | None:
    """Compare two times. Return None unless both results were verified and timed."""
    if not (old.status == new.status == "pass" and old.median_ms and new.median_ms):
        return None
    measured = STANDARD_ERRORS * math.hypot(_standard_error(old), _standard_error(new))
    return Change(new.median_ms / old.median_ms, math.hypot(drift, measured))
