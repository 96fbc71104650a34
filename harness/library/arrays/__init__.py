"""The kinds of array that the library call takes. None of their packages is imported until the caller has done so."""

import functools
import importlib
import sys
from collections.abc import Sequence
from typing import Any, Protocol

from harness.library.product import Product
from harness.library.view import View

# A module, its class of array, and the class beside this file that handles it.
_FAMILIES = (
    ("numpy", "ndarray", "on_host.NumPy"),
    ("torch", "Tensor", "on_gpu.PyTorch"),
    ("cupy", "ndarray", "on_gpu.CuPy"),
    ("pycuda.gpuarray", "GPUArray", "on_gpu.PyCUDA"),
)


class Family(Protocol):
    def view(self, name: str, array: Any, written: bool) -> View:
        """Raises BadInput, with `name` in it, unless this is a float32 array that a kernel can use."""

    def empty(self, like: Any, shape: tuple[int, ...]) -> Any:
        """Row-major, on the same device."""

    def multiply(self, product: Product, arrays: Sequence[Any], views: Sequence[View]) -> None:
        """Each sequence holds A, B and C."""


@functools.cache
def _family(path: str) -> Family:
    module, name = path.split(".")
    family: Family = getattr(importlib.import_module(f"{__name__}.{module}"), name)()
    return family


def family_of(array: object) -> Family | None:
    for module, name, path in _FAMILIES:
        if isinstance(array, getattr(sys.modules.get(module), name, ())):
            return _family(path)
    return None
