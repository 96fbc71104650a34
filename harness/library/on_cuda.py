"""The library call in the caller's own CUDA context and stream. Importing this needs cuda-bindings."""

import functools
from collections.abc import Sequence

from cuda.bindings import driver

from harness.backends.cuda.context import Context
from harness.backends.cuda.status import checked
from harness.backends.cuda.stream import Stream
from harness.errors import BadInput
from harness.library.product import PLANS_KEPT, Product
from harness.library.view import View
from harness.model.plan import Pointer

SCRATCH_ALIGNMENT = 256
THREAD_STREAM = 2  # CU_STREAM_PER_THREAD


class Launches:
    """A product's launches, ready to start. Its scratch buffers are parts of one."""

    def __init__(self, context: Context, product: Product) -> None:
        plan = product.plan(context.device, context.load)
        self._offsets, self.scratch_bytes = {}, 0
        for name, nbytes in plan.scratch.items():
            self._offsets[name] = self.scratch_bytes
            self.scratch_bytes += nbytes + -nbytes % SCRATCH_ALIGNMENT
        self.program = context.program(plan.passes, self._locate)

    def _locate(self, pointer: Pointer) -> tuple[int, int]:
        if pointer.buffer in self._offsets:
            return 3, self._offsets[pointer.buffer] + pointer.offset
        return "ABC".index(pointer.buffer), pointer.offset

    def start(self, views: Sequence[View], scratch: int, stream: int) -> None:
        self.program.start([*(view.address for view in views), scratch], stream)


prepared = functools.lru_cache(PLANS_KEPT)(Launches)


def device_of(address: int) -> int:
    return int(
        checked(driver.cuPointerGetAttribute(driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address))
    )


@functools.cache
def primary_context(ordinal: int) -> Context:
    """The one that PyTorch and CuPy use."""
    return Context(checked(driver.cuDevicePrimaryCtxRetain(checked(driver.cuDeviceGet(ordinal)))))


@functools.lru_cache(64)
def _context_with(handle: int, identity: int) -> Context:
    """A new context may get the handle of one that was destroyed, but never its identity."""
    return Context(driver.CUcontext(handle))


def current_context() -> Context:
    if not int(handle := checked(driver.cuCtxGetCurrent())):
        raise BadInput("PyCUDA arrays need their context to be current in this thread: push it first")
    return _context_with(int(handle), checked(driver.cuCtxGetId(handle)))


@functools.cache
def thread_stream() -> Stream:
    """On the first GPU. Each thread that uses it gets a stream of its own."""
    return Stream(primary_context(0), THREAD_STREAM)
