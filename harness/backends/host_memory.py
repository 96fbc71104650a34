"""What the back ends that run on the CPU have in common."""

import ctypes
import mmap
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from harness.backends.protocol import Backend, Buffer, Buffers
from harness.model.dtypes import as_bytes
from harness.model.plan import Call, Plan

FENCE_BYTES = 64 << 20


@dataclass(frozen=True)
class HostBuffer:
    data: np.ndarray  # bytes

    @classmethod
    def aligned(cls, nbytes: int) -> "HostBuffer":
        data = np.empty(nbytes + 256, np.uint8)
        return cls(data).slice(-data.ctypes.data % 256, nbytes)

    @classmethod
    def fenced(cls, nbytes: int) -> "HostBuffer":
        """Allocate between forbidden addresses, so that a wild write crashes the kernel and spoils nothing else."""
        size = nbytes + -nbytes % mmap.PAGESIZE + 2 * FENCE_BYTES
        data = np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8)
        for start in (data.ctypes.data, data.ctypes.data + size - FENCE_BYTES):
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(start), ctypes.c_size_t(FENCE_BYTES), 0)
        return cls(data).slice(FENCE_BYTES, nbytes)

    @property
    def nbytes(self) -> int:
        return self.data.nbytes

    @property
    def address(self) -> int:
        return self.data.ctypes.data

    def slice(self, offset: int, nbytes: int) -> "HostBuffer":
        return HostBuffer(self.data[offset:][:nbytes])

    def write(self, array: np.ndarray) -> None:
        self.data[:] = as_bytes(array)

    def read(self, array: np.ndarray) -> None:
        as_bytes(array)[:] = self.data

    def fill(self, word: int) -> None:
        self.data.view(np.uint32).fill(word)

    def copy_from(self, other: "HostBuffer") -> None:
        self.data[:] = other.data

    def equals(self, other: "HostBuffer") -> bool:
        return np.array_equal(self.data.view(np.uint32), other.data.view(np.uint32))


def on_host(buffer: Buffer) -> HostBuffer:
    assert isinstance(buffer, HostBuffer)
    return buffer


def matrices_of(call: Call, buffers: Buffers) -> list[np.ndarray]:
    """Return views of the call's A, B and C, which are float32."""
    places = zip(call.pointers, call.problem.layouts.values(), strict=True)
    return [layout.view(on_host(buffers[at.buffer]).data[at.offset :].view(np.float32)) for at, layout in places]


class OnHost(Backend):
    """A back end in ordinary memory, whose launches run to their end before they return."""

    @contextmanager
    def allocate(self, nbytes: int) -> Iterator[Buffer]:
        yield HostBuffer.aligned(nbytes)

    @contextmanager
    def record(self, plan: Plan, launches: Sequence[Buffers]) -> Iterator[Callable[[], float]]:
        def replay() -> float:
            start = time.perf_counter()
            for buffers in launches:
                self.launch(plan, buffers)
            return 1e3 * (time.perf_counter() - start)

        yield replay

    def finish(self) -> None:
        pass

    def flush_cache(self) -> None:
        pass
