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

SCRATCH_ALIGNMENT = 256
THREAD_STREAM = 2  # CU_STREAM_PER_THREAD


class Launches:
    """A product's launches, ready to start. Its scratch buffers are parts of one."""

    def __init__(self, context: Context, product: Product) -> None:
        plan = product.plan(context.device, context.load)
        self._context, self._launches = context, [context.pack(step) for step in plan.passes]
        self._offsets, self.scratch_bytes = {}, 0
        for name, nbytes in plan.scratch.items():
            self._offsets[name] = self.scratch_bytes
            self.scratch_bytes += nbytes + -nbytes % SCRATCH_ALIGNMENT

    def start(self, views: Sequence[View], scratch: int, stream: int) -> None:
        addresses = {"A": views[0].address, "B": views[1].address, "C": views[2].address}
        for name, offset in self._offsets.items():
            addresses[name] = scratch + offset
        self._context.start(self._launches, addresses, stream)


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
