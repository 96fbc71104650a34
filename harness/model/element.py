"""The types that a matrix's elements may have. A new type is one entry in ELEMENT_TYPES."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np


@functools.cache
def _dtype_and_limits(name: str) -> tuple[np.dtype, np.finfo | np.iinfo]:
    if name == "bfloat16":
        import ml_dtypes  # which can take a second, in each of a run's processes

        return np.dtype(ml_dtypes.bfloat16), ml_dtypes.finfo(ml_dtypes.bfloat16)
    dtype = np.dtype(name)
    return dtype, np.iinfo(dtype) if dtype.kind == "i" else np.finfo(dtype)


@dataclass(frozen=True)
class ElementType:
    name: str
    itemsize: int
    sums_in: str  # the type of its accumulator
    c_accumulator: str  # the same, in C

    @property
    def dtype(self) -> np.dtype:
        return _dtype_and_limits(self.name)[0]

    @property
    def _limits(self) -> Any:
        return _dtype_and_limits(self.name)[1]

    @property
    def accumulator(self) -> "ElementType":
        return ELEMENT_TYPES[self.sums_in]

    @property
    def is_integer(self) -> bool:
        return self.name == "int32"  # its dtype would import ml_dtypes

    @property
    def is_half(self) -> bool:
        return self.itemsize == 2

    @property
    def largest(self) -> float:
        return float(self._limits.max)

    @property
    def epsilon(self) -> float:
        """The gap between 1 and the next value."""
        return float(self._limits.eps)

    @property
    def smallest(self) -> float:
        """The least subnormal."""
        return float(self._limits.smallest_subnormal)

    def spacing(self, values: np.ndarray) -> np.ndarray:
        """The gap between this type's values around each of these: an ulp."""
        _, exponents = np.frexp(np.clip(np.abs(values), self.smallest, self.largest))
        return np.maximum(np.ldexp(self.epsilon, exponents - 1), self.smallest)


ELEMENT_TYPES = {
    "float32": ElementType("float32", 4, "float32", "float"),
    "float64": ElementType("float64", 8, "float64", "double"),
    "int32": ElementType("int32", 4, "int32", "int"),
    "float16": ElementType("float16", 2, "float32", "float"),
    "bfloat16": ElementType("bfloat16", 2, "float32", "float"),
}


def as_bytes(array: np.ndarray) -> np.ndarray:
    """A flat view of a contiguous array."""
    return array.reshape(-1).view(np.uint8)
