"""Copies large arrays to and from a device through two pinned buffers, which several cores fill and empty.

Given ordinary memory, the driver does that part on one core, at a fraction of the bus's rate.
"""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from harness.model.dtypes import as_bytes

PIECE = 2**26  # bytes
THREADS = 8

# Starts a copy between a host array and the device memory at a byte offset, and does not wait for it.
StartCopy = Callable[[np.ndarray, int], object]


class Staging:
    def __init__(self, pinned: Callable[[int], np.ndarray], wait: Callable[[], None]) -> None:
        """Take an allocator of pinned memory, and a function that waits for every copy that was started."""
        self._pinned, self._wait = pinned, wait
        self._threads = ThreadPoolExecutor(THREADS)

    @functools.cached_property
    def _buffers(self) -> list[np.ndarray]:
        return [self._pinned(PIECE) for _ in range(2)]

    def _pieces(self, array: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, int]]:
        """Return each piece of the array, with its place in a pinned buffer and its offset in bytes."""
        data = as_bytes(array)
        parts = [data[start : start + PIECE] for start in range(0, len(data), PIECE)]
        return [(part, self._buffers[i % 2][: len(part)], PIECE * i) for i, part in enumerate(parts)]

    def _copy(self, target: np.ndarray, source: np.ndarray) -> None:
        list(self._threads.map(np.copyto, np.array_split(target, THREADS), np.array_split(source, THREADS)))

    def upload(self, array: np.ndarray, start_copy: StartCopy) -> None:
        if array.nbytes > PIECE // 4:
            for part, pinned, offset in self._pieces(array):
                self._copy(pinned, part)
                self._wait()
                start_copy(pinned, offset)
        elif array.nbytes:
            start_copy(as_bytes(array), 0)
        self._wait()

    def download(self, array: np.ndarray, start_copy: StartCopy) -> None:
        if array.nbytes > PIECE // 4:
            pieces = self._pieces(array)
            start_copy(*pieces[0][1:])
            for i, (part, pinned, _) in enumerate(pieces):
                self._wait()
                if i + 1 < len(pieces):
                    start_copy(*pieces[i + 1][1:])
                self._copy(part, pinned)
        elif array.nbytes:
            start_copy(as_bytes(array), 0)
        self._wait()
