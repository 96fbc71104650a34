"""What a back end provides. Work is done in the order it is asked for; `read`, `equals` and `finish` wait for it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from harness.backends.overlap import Stages
from harness.model.device import Device
from harness.model.plan import Entry, Plan
from harness.model.source import Source


class Buffer(Protocol):
    """Device memory. Host arrays must be contiguous and as long as the buffer.

    `fill` and `equals` take only buffers of whole, aligned 4-byte words.
    """

    @property
    def nbytes(self) -> int: ...

    def slice(self, offset: int, nbytes: int) -> "Buffer": ...

    def write(self, array: np.ndarray) -> None: ...

    def read(self, array: np.ndarray) -> None: ...

    def fill(self, word: int) -> None: ...

    def copy_from(self, other: Any) -> None:
        """Copy from a buffer of the same back end and length."""

    def equals(self, other: Any) -> bool:
        """Compare with another buffer, bit for bit."""


Buffers = Mapping[str, Buffer]


Transfer = tuple[Buffer, np.ndarray]


@dataclass(frozen=True)
class Slice:
    uploads: Sequence[Transfer]
    plan: Plan
    buffers: Buffers
    download: Transfer


class Launcher(Protocol):
    """The part of a back end that a library call needs."""

    device: Device

    def load(self, source: Source, name: str) -> Entry:
        """Compiles `source`, once, and finds a kernel in it. Several threads may call this at a time."""

    def allocate(self, nbytes: int) -> AbstractContextManager[Buffer]:
        """Allocate memory that is aligned to 256 bytes."""

    def launch(self, plan: Plan, buffers: Buffers) -> None: ...

    def finish(self) -> None: ...

    def __hash__(self) -> int:
        """Hash by identity, since plans are cached per launcher."""
        return id(self)


class Backend(Launcher, Protocol):
    """A whole back end. The default methods serve one that has no streams and no sensors."""

    def record(self, plan: Plan, launches: Sequence[Buffers]) -> AbstractContextManager[Callable[[], float]]:
        """Gives a function that runs all the launches back to back, waits, and returns their milliseconds."""

    def pinned(self, nbytes: int) -> np.ndarray:
        """Allocate host memory from which copies can overlap with kernels."""
        return np.empty(nbytes, np.uint8)

    def overlap(self, first: Transfer, slices: Sequence[Slice]) -> Stages:
        """Uploads `first`, then runs each slice on its own stream, and waits. Without streams, it is not timed."""
        first[0].write(first[1])
        for part in slices:
            for buffer, array in part.uploads:
                buffer.write(array)
            self.launch(part.plan, part.buffers)
            part.download[0].read(part.download[1])
        return Stages()

    def machine_code(self, source: Source) -> bytes | None:
        """Returns what a loaded source was compiled to, or None where the driver keeps that."""
        return None

    def flush_cache(self) -> None: ...

    def settle(self) -> None:
        """Waits, briefly, for a throttled device to recover."""
        return

    def conditions(self) -> dict[str, Any]:
        """Read the clocks and any throttling."""
        return {}

    def close(self) -> None:
        return
