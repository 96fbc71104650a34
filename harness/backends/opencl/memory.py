"""Device memory. Everything here is ordered on the device's one queue."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyopencl as cl

from harness.backends.opencl.calls import opencl_errors
from harness.errors import Unavailable
from harness.model.dtypes import as_bytes


@dataclass(frozen=True)
class DeviceBuffer:
    queue: Any
    compare: Callable[["DeviceBuffer", "DeviceBuffer"], bool]
    allocation: Any
    offset: int
    nbytes: int

    def slice(self, offset: int, nbytes: int) -> "DeviceBuffer":
        return replace(self, offset=self.offset + offset, nbytes=nbytes)

    def as_argument(self, offset: int) -> Any:
        """Make a pointer, which in OpenCL is a sub-buffer. A pointer to no bytes is null."""
        start, boundary = self.offset + offset, self.queue.device.mem_base_addr_align // 8
        if start % boundary:
            raise Unavailable(f"this OpenCL device starts a buffer only at a multiple of {boundary} bytes")
        return self.allocation.get_sub_region(start, self.nbytes - offset) if self.nbytes > offset else None

    @opencl_errors()
    def write(self, array: np.ndarray) -> None:
        if self.nbytes:
            cl.enqueue_copy(self.queue, self.allocation, as_bytes(array), dst_offset=self.offset)

    @opencl_errors()
    def read(self, array: np.ndarray) -> None:
        if self.nbytes:
            cl.enqueue_copy(self.queue, as_bytes(array), self.allocation, src_offset=self.offset)

    @opencl_errors()
    def fill(self, word: int) -> None:
        if self.nbytes:
            cl.enqueue_fill_buffer(self.queue, self.allocation, np.uint32(word), self.offset, self.nbytes)

    @opencl_errors()
    def copy_from(self, other: "DeviceBuffer") -> None:
        if self.nbytes:
            places = {"src_offset": other.offset, "dst_offset": self.offset, "byte_count": self.nbytes}
            cl.enqueue_copy(self.queue, self.allocation, other.allocation, **places)

    def equals(self, other: "DeviceBuffer") -> bool:
        return self.nbytes == 0 or self.compare(self, other)
