"""NumPy arrays: to the GPU and back, or through the emulator where there is none."""

import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from harness.backends.cuda.presence import require_driver
from harness.backends.emulator.backend import Emulator
from harness.backends.protocol import Launcher
from harness.errors import BadInput, Unavailable
from harness.library.arrays.on_gpu import as_unavailable, cuda, type_name
from harness.library.product import PLANS_KEPT, Product
from harness.library.view import View
from harness.model.plan import BUFFERS, Plan
from harness.model.source import CompilerOptions
from harness.run.buffers import Slot, bare_buffers, upload
from harness.run.worker import time_limit


def _view(array: np.ndarray) -> View:
    return View(array.ctypes.data, array.shape, array.strides, None, array.itemsize, array.dtype.name)


def product_on(
    kernel: str, alpha: float, beta: float, arrays: Sequence[np.ndarray], semiring: str = "plus-times"
) -> Product:
    """Describe a product of host arrays. Their copies on the device will be aligned, wherever they are now."""
    return Product.on(kernel, alpha, beta, [_view(array)._replace(address=0) for array in arrays], semiring)


@functools.lru_cache(PLANS_KEPT)
def _plan(backend: Launcher, product: Product) -> Plan:
    return product.plan(backend.device, backend.load)


def multiply_on(
    backend: Launcher, product: Product, arrays: Sequence[np.ndarray], seconds: float = math.inf
) -> np.ndarray:
    """Copies the arrays to the back end, and returns C. Views with gaps are packed, so that only elements travel."""
    packed = [
        np.asarray(array) if array.flags.forc and array.ndim <= 2 else np.ascontiguousarray(array) for array in arrays
    ]
    plan = _plan(backend, product_on(product.kernel, product.alpha, product.beta, packed, product.semiring))
    flat = {name: array.ravel(order="K") for name, array in zip(BUFFERS, packed, strict=False)}
    sizes = {name: array.nbytes for name, array in flat.items()} | dict(plan.scratch)
    with bare_buffers(backend, [Slot(*named) for named in sizes.items()]) as buffers:
        is_read = {"A": product.alpha, "B": product.alpha, "C": product.beta, "bias": True}
        upload(buffers, {name: flat[name] for name in flat if is_read[name]})
        with time_limit(seconds):
            backend.launch(plan, buffers)
            buffers["C"].read(flat["C"])
    return packed[2]


@functools.cache
def _why_no_gpu() -> str:
    try:
        require_driver()
    except Unavailable as reason:
        return str(reason)
    try:
        cuda().compiler_for(0)
    except Unavailable as reason:
        warnings.warn(f"there is a GPU, but the emulator runs in its place: {reason}", stacklevel=5)
        return str(reason)
    return ""


@functools.cache
def _emulator() -> Launcher:
    return Emulator(CompilerOptions())


def _require_emulatable(product: Product) -> None:
    m, n, k, largest = product.c.rows, product.c.cols, product.a.cols, _emulator().device.largest_problem or 0
    if m * n and product.members * max(m, 8) * n * max(k, 32) > largest:
        raise BadInput(
            f"{m}x{n}x{k} is too large for the emulator, whose limit is the work of {round(largest ** (1 / 3))} cubed. "
            f"It runs in place of a GPU because {_why_no_gpu()}"
        )


class NumPy:
    def view(self, name: str, array: Any, written: bool) -> View:
        type_name(name, array.dtype)
        if isinstance(array, np.ma.MaskedArray):
            raise BadInput(f"{name} is a masked array, and its mask would be ignored: pass {name}.filled(0)")
        if written and not array.flags.writeable:
            raise BadInput(f"{name} is read-only")
        return _view(array)

    @as_unavailable(MemoryError)
    def empty(self, like: Any, shape: tuple[int, ...]) -> Any:
        return np.empty(shape, like.dtype)

    @as_unavailable(MemoryError)
    def multiply(self, product: Product, arrays: Sequence[Any], views: Sequence[View]) -> None:
        if _why_no_gpu():
            _require_emulatable(product)
            result = multiply_on(_emulator(), product, arrays)
        else:
            with cuda().thread_stream().context:
                result = multiply_on(cuda().thread_stream(), product, arrays)
        if not np.may_share_memory(result, arrays[2]):
            arrays[2][...] = result
