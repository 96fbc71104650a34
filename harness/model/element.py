"""The types that a matrix's elements may have. A new type is one entry in ELEMENT_TYPES."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np


@dataclass(frozen=True)
class ElementType:
    dtype: np.dtype
    sums_in: str  # the type of its accumulator
    c_accumulator: str  # the same, in C

    @property
    def name(self) -> str:
        return self.dtype.name

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def accumulator(self) -> "ElementType":
        return ELEMENT_TYPES[self.sums_in]

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind == "i"

    @property
    def is_half(self) -> bool:
        return self.itemsize == 2

    @property
    def largest(self) -> float:
        return float(np.iinfo(self.dtype).max if self.is_integer else ml_dtypes.finfo(self.dtype).max)

    @property
    def epsilon(self) -> float:
        """The gap between 1 and the next value."""
        return float(ml_dtypes.finfo(self.dtype).eps)

    @property
    def smallest(self) -> float:
        """The least subnormal."""
        return float(ml_dtypes.finfo(self.dtype).smallest_subnormal)

    def spacing(self, values: np.ndarray) -> np.ndarray:
        """The gap between this type's values around each of these: an ulp."""
        _, exponents = np.frexp(np.clip(np.abs(values), self.smallest, self.largest))
        return np.maximum(np.ldexp(self.epsilon, exponents - 1), self.smallest)


ELEMENT_TYPES = {
    "float32": ElementType(np.dtype(np.float32), "float32", "float"),
    "float64": ElementType(np.dtype(np.float64), "float64", "double"),
    "int32": ElementType(np.dtype(np.int32), "int32", "int"),
    "float16": ElementType(np.dtype(np.float16), "float32", "float"),
    "bfloat16": ElementType(np.dtype(ml_dtypes.bfloat16), "float32", "float"),
}


def as_bytes(array: np.ndarray) -> np.ndarray:
    """A flat view of a contiguous array."""
    return array.reshape(-1).view(np.uint8)
