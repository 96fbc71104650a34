"""NumPy arrays: to the GPU and back, or through the emulator where there is none."""

import functools
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from harness.backends import Target, open_backend
from harness.backends.cuda.backend import require_driver
from harness.backends.host_memory import HostBuffer
from harness.backends.protocol import Backend
from harness.errors import BadInput, Unavailable
from harness.library.arrays.on_gpu import cuda, not_float32
from harness.library.product import Product
from harness.library.view import View
from harness.toolchain.nvcc import find_nvcc


def _view(array: np.ndarray) -> View:
    return View(array.ctypes.data, array.shape, array.strides)


def _laid_out_as(product: Product, arrays: Sequence[np.ndarray]) -> Product:
    a, b, c = (_view(array).layout for array in arrays)
    return product._replace(a=a, b=b, c=c)


@functools.cache
def _why_no_gpu() -> str:
    try:
        require_driver()
    except Unavailable as reason:
        return str(reason)
    try:
        cuda(), find_nvcc()
    except Unavailable as reason:
        warnings.warn(f"there is a GPU, but the emulator runs in its place: {reason}", stacklevel=5)
        return str(reason)
    return ""


@functools.cache
def _emulator() -> Backend:
    return open_backend(Target("emulator"))


def _on_gpu(product: Product, arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Views with gaps are packed first, so that only their elements travel."""
    a, b, c = (array if array.flags.forc else np.ascontiguousarray(array) for array in arrays)
    gpu = cuda()
    context, stream = gpu.primary_context(0), gpu.THREAD_STREAM
    launches = context.prepare(_laid_out_as(product, (a, b, c)))
    with context, ExitStack() as stack:
        sizes = (a.nbytes, b.nbytes, c.nbytes, launches.scratch_bytes)
        *addresses, scratch = (stack.enter_context(context.memory(nbytes, stream)) for nbytes in sizes)
        for array, address, factor in zip(
            (a, b, c), addresses, (product.alpha, product.alpha, product.beta), strict=True
        ):
            if factor:
                gpu.upload(array, address, stream)
        context.start(launches, addresses, scratch, stream)
        gpu.download(c, addresses[2], stream)
    return c


def _emulated(product: Product, arrays: Sequence[np.ndarray]) -> np.ndarray:
    """In place, by the plan that a GPU's arrays would get."""
    emulator, (m, n, k) = _emulator(), (product.c.rows, product.c.cols, product.a.cols)
    largest = emulator.device.largest_problem or 0
    if m * n and max(m, 8) * n * max(k, 32) > largest:
        raise BadInput(
            f"{m}x{n}x{k} is too large for the emulator, whose limit is the work of {round(largest ** (1 / 3))} cubed. "
            f"It runs in place of a GPU because {_why_no_gpu()}"
        )
    arrays = [array if _view(array).is_aligned else array.copy() for array in arrays]
    plan = _laid_out_as(product, arrays).plan(emulator.device, emulator.load)
    firsts = (np.lib.stride_tricks.as_strided(array, (min(array.size, 1),), (4,)) for array in arrays)
    buffers = dict(zip("ABC", map(HostBuffer, firsts), strict=True))  # only a checking tool asks for their lengths
    buffers |= {name: HostBuffer.aligned(nbytes + -nbytes % 4) for name, nbytes in plan.scratch.items()}
    emulator.launch(plan, buffers)
    return arrays[2]


class NumPy:
    def view(self, name: str, array: Any, written: bool) -> View:
        if array.dtype != np.float32:
            raise not_float32(name, array.dtype)
        if isinstance(array, np.ma.MaskedArray):
            raise BadInput(f"{name} is a masked array, and its mask would be ignored: pass {name}.filled(0)")
        if written and not array.flags.writeable:
            raise BadInput(f"{name} is read-only")
        return _view(array)

    def empty(self, like: Any, shape: tuple[int, ...]) -> Any:
        return np.empty(shape, np.float32)

    def multiply(self, product: Product, arrays: Sequence[Any], views: Sequence[View]) -> None:
        result = (_emulated if _why_no_gpu() else _on_gpu)(product, arrays)
        if result is not arrays[2]:
            arrays[2][...] = result
