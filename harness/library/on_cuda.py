"""The library call in the caller's own CUDA context and stream. Importing this needs cuda-bindings."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from cuda.bindings import driver

from harness.backends.cuda.ceilings import ceilings_for_plans
from harness.backends.cuda.context import Context
from harness.backends.cuda.status import checked
from harness.backends.cuda.stream import Stream
from harness.errors import BadInput
from harness.library.product import BUFFERS, PLANS_KEPT, Product, scratch_in_one
from harness.library.view import View
from harness.model.plan import Pointer

THREAD_STREAM = 2  # CU_STREAM_PER_THREAD


@contextmanager
def beside_any_capture() -> Iterator[None]:
    """Loading a kernel waits on a stream of ours, which a capture in the caller's stream would otherwise forbid."""
    before = checked(
        driver.cuThreadExchangeStreamCaptureMode(driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    )
    try:
        yield
    finally:
        driver.cuThreadExchangeStreamCaptureMode(before)


class Launches:
    """A product's launches, ready to start. Its buffers are one for all its scratch, and then the arrays."""

    def __init__(self, context: Context, product: Product) -> None:
        with beside_any_capture():
            plan = product.plan(context.device, context.load)
            self._offsets, self.scratch_bytes = scratch_in_one(plan)
            self.program = context.program(plan.passes, self._locate)

    def _locate(self, pointer: Pointer) -> tuple[int, int]:
        if pointer.buffer in self._offsets:
            return 0, self._offsets[pointer.buffer] + pointer.offset
        return 1 + BUFFERS.index(pointer.buffer), pointer.offset

    def start(self, views: Sequence[View], scratch: int, stream: int) -> None:
        self.program.start([scratch, *[view.address for view in views]], stream)


prepared = functools.lru_cache(PLANS_KEPT)(Launches)


def device_of(address: int) -> int:
    return int(
        checked(driver.cuPointerGetAttribute(driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address))
    )


def _measured(handle: Any) -> Context:
    with beside_any_capture():
        context = Context(handle)
        stream = Stream(context, int(context.own_stream))
        with context:
            context.device = replace(context.device, ceilings=ceilings_for_plans(stream, stream.stopwatch))
            context.give_back_memory()
    return context


@functools.cache
def primary_context(ordinal: int) -> Context:
    """The one that PyTorch and CuPy use."""
    return _measured(checked(driver.cuDevicePrimaryCtxRetain(checked(driver.cuDeviceGet(ordinal)))))


@functools.lru_cache(64)
def _context_with(handle: int, identity: int) -> Context:
    """A new context may get the handle of one that was destroyed, but never its identity."""
    return _measured(driver.CUcontext(handle))


def current_context() -> Context:
    if not int(handle := checked(driver.cuCtxGetCurrent())):
        raise BadInput("PyCUDA arrays need their context to be current in this thread: push it first")
    return _context_with(int(handle), checked(driver.cuCtxGetId(handle)))


@functools.cache
def thread_stream() -> Stream:
    """On the first GPU. Each thread that uses it gets a stream of its own."""
    return Stream(primary_context(0), THREAD_STREAM)
