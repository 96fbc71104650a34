"""Device memory. Everything here is ordered on the GPU's one stream."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pycuda.driver as cuda

from harness.backends.cuda.calls import driver_errors
from harness.backends.protocol import Buffer

if TYPE_CHECKING:
    from harness.backends.cuda.gpu import Gpu


@dataclass(frozen=True)
class DeviceBuffer:
    gpu: "Gpu"
    address: int
    nbytes: int

    def slice(self, offset: int, nbytes: int) -> "DeviceBuffer":
        return replace(self, address=self.address + offset, nbytes=nbytes)

    @driver_errors()
    def write(self, array: np.ndarray) -> None:
        self.gpu.staging.upload(
            array, lambda part, at: cuda.memcpy_htod_async(self.address + at, part, self.gpu.stream)
        )

    @driver_errors()
    def read(self, array: np.ndarray) -> None:
        self.gpu.staging.download(
            array, lambda part, at: cuda.memcpy_dtoh_async(part, self.address + at, self.gpu.stream)
        )

    @driver_errors()
    def fill(self, word: int) -> None:
        for offset in range(0, self.nbytes, 2**32):  # PyCUDA counts the words in 32 bits
            cuda.memset_d32_async(self.address + offset, word, min(self.nbytes - offset, 2**32) // 4, self.gpu.stream)

    @driver_errors()
    def copy_from(self, other: "DeviceBuffer") -> None:
        if self.nbytes:
            cuda.memcpy_dtod_async(self.address, other.address, self.nbytes, self.gpu.stream)

    def equals(self, other: "DeviceBuffer") -> bool:
        return self.gpu.compare(self, other)


def address_of(buffer: Buffer) -> int:
    assert isinstance(buffer, DeviceBuffer)
    return buffer.address
