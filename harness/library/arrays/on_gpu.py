"""Arrays that are on a GPU already. They are used in place, on their library's current stream.

Scratch memory comes from an allocator that orders its reuse by stream, so it may be let go once the work is queued.
"""

import functools
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from harness.backends.cuda.presence import require_driver
from harness.errors import BadInput, Unavailable
from harness.library.product import Product
from harness.library.view import View


@functools.cache
def cuda() -> ModuleType:
    """harness.library.on_cuda, if this machine can use it."""
    require_driver()
    try:
        from harness.library import on_cuda
    except ImportError:
        raise Unavailable("the library call needs cuda-bindings on a GPU: `pip install cuda-bindings`") from None
    return on_cuda


def not_float32(name: str, dtype: object, conversion: str = ".astype(np.float32)") -> BadInput:
    return BadInput(f"{name} is {dtype}, and must be float32: convert it with {conversion}")


def _aligned(name: str, view: View) -> View:
    if not view.is_aligned:
        raise BadInput(f"{name}'s elements do not start at multiples of 4 bytes, so a GPU cannot load them")
    return view


class PyTorch:
    def __init__(self) -> None:
        self._torch = sys.modules["torch"]

    def view(self, name: str, array: Any, written: bool) -> View:
        torch = self._torch
        if array.dtype is not torch.float32:
            raise not_float32(name, array.dtype, ".float()")
        if not array.is_cuda:
            raise BadInput(f"{name} is on the device '{array.device}': move it with .cuda(), or pass NumPy arrays")
        if array.layout is not torch.strided or array.is_nested or array.is_neg():
            raise BadInput(f"{name} is a sparse, nested or lazily negated tensor, and must be a plain dense one")
        if array.requires_grad and torch.is_grad_enabled():
            raise BadInput(f"{name} requires a gradient, and none is computed: use torch.no_grad() or .detach()")
        strides = tuple([4 * stride for stride in array.stride()])
        return _aligned(name, View(array.data_ptr(), tuple(array.shape), strides, array.get_device()))

    def empty(self, like: Any, shape: tuple[int, ...]) -> Any:
        return like.new_empty(shape)

    def multiply(self, product: Product, arrays: Sequence[Any], views: Sequence[View]) -> None:
        torch, c = self._torch, arrays[2]
        launches = cuda().prepared(cuda().primary_context(views[2].device), product)
        stream = torch.cuda.current_stream(c.device).cuda_stream
        scratch = c.new_empty(launches.scratch_bytes // 4) if launches.scratch_bytes else c
        launches.start(views, scratch.data_ptr(), stream)
        if not c.is_inference():  # so that autograd notices, if it has saved the old values
            torch.autograd.graph.increment_version(c)


class CuPy:
    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]

    def view(self, name: str, array: Any, written: bool) -> View:
        if array.dtype != np.float32:
            raise not_float32(name, array.dtype)
        return _aligned(name, View(array.data.ptr, array.shape, array.strides, array.device.id))

    def empty(self, like: Any, shape: tuple[int, ...]) -> Any:
        with like.device:
            return self._cupy.empty(shape, np.float32)

    def multiply(self, product: Product, arrays: Sequence[Any], views: Sequence[View]) -> None:
        launches = cuda().prepared(cuda().primary_context(views[2].device), product)
        with arrays[2].device:
            scratch, stream = self._cupy.cuda.alloc(launches.scratch_bytes), self._cupy.cuda.get_current_stream()
            launches.start(views, scratch.ptr, stream.ptr)


class PyCUDA:
    """It has no current stream: its own operations go to the default one, and so do ours."""

    def view(self, name: str, array: Any, written: bool) -> View:
        if array.dtype != np.float32:
            raise not_float32(name, array.dtype)
        address, current = int(array.gpudata or 0), cuda().current_context().ordinal
        if array.size and (device := cuda().device_of(address)) != current:
            raise BadInput(f"{name} is on GPU {device}, and the current context on GPU {current}")
        return _aligned(name, View(address, array.shape, array.strides, current))

    def empty(self, like: Any, shape: tuple[int, ...]) -> Any:
        return sys.modules["pycuda.gpuarray"].empty(shape, np.float32, like.allocator)

    def multiply(self, product: Product, arrays: Sequence[Any], views: Sequence[View]) -> None:
        context = cuda().current_context()
        launches = cuda().prepared(context, product)
        with context.memory(launches.scratch_bytes, 0) as scratch:
            launches.start(views, scratch, 0)
