"""A host-to-host run in slices, each on a stream of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from harness.model.plan import Plan

if TYPE_CHECKING:
    from harness.backends.protocol import Buffer, Buffers

Transfer = tuple["Buffer", np.ndarray]


@dataclass(frozen=True)
class Slice:
    uploads: Sequence[Transfer]
    plan: Plan
    buffers: "Buffers"
    download: Transfer


@dataclass(frozen=True)
class Stages:
    """Milliseconds. A stage counts the time in which any stream was in it, so the three may add up to more."""

    total: float = 0
    copy_in: float = 0
    compute: float = 0
    copy_out: float = 0


def covered(intervals: Sequence[tuple[float, float]]) -> float:
    """The length of their union."""
    length, reached = 0.0, 0.0
    for start, end in sorted(intervals):
        length += max(0, end - max(start, reached))
        reached = max(reached, end)
    return length


def one_after_another(launch: Callable[[Plan, "Buffers"], None], first: Transfer, slices: Sequence[Slice]) -> Stages:
    """For a back end without streams: the same work, untimed."""
    first[0].write(first[1])
    for part in slices:
        for buffer, array in part.uploads:
            buffer.write(array)
        launch(part.plan, part.buffers)
        part.download[0].read(part.download[1])
    return Stages()
