"""OpenCL's failures as the harness's own errors."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyopencl as cl

from harness.errors import Crash, LaunchError, Unavailable

_REFUSALS = (
    cl.status_code.INVALID_WORK_GROUP_SIZE,
    cl.status_code.INVALID_WORK_ITEM_SIZE,
    cl.status_code.OUT_OF_RESOURCES,
)
_NO_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_HOST_MEMORY,
    cl.status_code.INVALID_BUFFER_SIZE,
)


@contextmanager
def opencl_errors() -> Iterator[None]:
    """Translate errors. OUT_OF_RESOURCES is a refusal while a kernel is queued, and a fault after that."""
    try:
        yield
    except cl.Error as error:
        cause = cl.status_code.to_string(error.code, "error %d")
        if error.code in _NO_MEMORY:
            raise Unavailable(f"the device is out of memory ({cause})") from None
        if error.routine == "clEnqueueNDRangeKernel" and error.code in _REFUSALS:
            raise LaunchError(f"cannot be launched: {cause}") from None
        raise Crash(f"crashed: {cause} in {error.routine}") from None
