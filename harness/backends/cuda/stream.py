"""One stream of a context, as something that runs plans. The context must be current."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from cuda.bindings import driver

from harness.backends.cuda.context import Context, start_download, start_upload
from harness.backends.cuda.status import checked
from harness.backends.protocol import Buffer, Buffers
from harness.model.plan import Argument, Entry, Pass, Plan, Pointer
from harness.model.source import Source
from harness.system.paths import SUPPORT

MEMORY_KERNELS = Source(SUPPORT / "memory.cu")


@dataclass(frozen=True)
class DeviceBuffer:
    stream: "Stream"
    address: int
    nbytes: int

    def slice(self, offset: int, nbytes: int) -> "DeviceBuffer":
        return replace(self, address=self.address + offset, nbytes=nbytes)

    def write(self, array: np.ndarray) -> None:
        self.stream.upload(array, self.address)

    def read(self, array: np.ndarray) -> None:
        self.stream.download(array, self.address)

    def fill(self, word: int) -> None:
        if self.nbytes:
            checked(driver.cuMemsetD32Async(self.address, word, self.nbytes // 4, self.stream.handle))

    def copy_from(self, other: "DeviceBuffer") -> None:
        if self.nbytes:
            checked(driver.cuMemcpyDtoDAsync(self.address, other.address, self.nbytes, self.stream.handle))

    def equals(self, other: "DeviceBuffer") -> bool:
        return self.stream.compare(self, other)


def address_of(buffer: Buffer) -> int:
    assert isinstance(buffer, DeviceBuffer)
    return buffer.address


class Stream:
    def __init__(self, context: Context, handle: int) -> None:
        self.context, self.handle, self.device = context, handle, context.device

    def load(self, source: Source, name: str) -> Entry:
        return self.context.load(source, name)

    @contextmanager
    def allocate(self, nbytes: int) -> Iterator[DeviceBuffer]:
        with self.context.memory(nbytes, self.handle) as address:
            yield DeviceBuffer(self, address, nbytes)

    def launch(self, plan: Plan, buffers: Buffers) -> None:
        addresses = {name: address_of(buffer) for name, buffer in buffers.items()}
        self.context.start(plan.passes, addresses, self.handle)

    def finish(self) -> None:
        checked(driver.cuStreamSynchronize(self.handle))

    def upload(self, array: np.ndarray, address: int) -> None:
        start_upload(array, address, self.handle)

    def download(self, array: np.ndarray, address: int) -> None:
        start_download(array, address, self.handle)
        self.finish()

    def _over_memory(self, kernel: str, buffers: Buffers, *arguments: Argument) -> None:
        step = Pass(self.load(MEMORY_KERNELS, kernel), (4 * self.device.processors,), arguments)
        self.launch(Plan((step,)), buffers)

    def _lasting_zeros(self, nbytes: int) -> DeviceBuffer:
        buffer = DeviceBuffer(self, int(checked(driver.cuMemAlloc(nbytes))), nbytes)
        buffer.fill(0)
        return buffer

    @functools.cached_property
    def _flag(self) -> DeviceBuffer:
        return self._lasting_zeros(4)

    def compare(self, a: DeviceBuffer, b: DeviceBuffer) -> bool:
        differs = np.zeros(1, np.uint32)
        self._flag.fill(0)
        arguments = (Pointer("a"), Pointer("b"), np.int64(a.nbytes // 4), Pointer("flag"))
        self._over_memory("compare_words", {"a": a, "b": b, "flag": self._flag}, *arguments)
        self._flag.read(differs)
        return not differs[0]
