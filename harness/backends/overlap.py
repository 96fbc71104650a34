"""The times of a host-to-host run whose copies and products overlap."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Stages:
    """The milliseconds in which any stream was in each stage. The three may add up to more than the total."""

    total: float = 0
    copy_in: float = 0
    compute: float = 0
    copy_out: float = 0


def covered(intervals: Sequence[tuple[float, float]]) -> float:
    """Return the length of the intervals' union."""
    length, reached = 0.0, 0.0
    for start, end in sorted(intervals):
        length += max(0, end - max(start, reached))
        reached = max(reached, end)
    return length
