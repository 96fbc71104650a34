"""The element type of a product, and its two operations. A new semiring is one entry in SEMIRINGS."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.errors import BadInput
from harness.model.source import read_text


@dataclass(frozen=True)
class Semiring:
    """Each operation is a C expression in `a` and `b`, with its NumPy twin.

    Apart from plus-times, results must match to the bit, so `add` may not depend on the order of its terms.
    """

    add: str
    multiply: str
    identity: float  # of `add`; multiplying by it must give it back
    numpy_add: np.ufunc
    numpy_multiply: np.ufunc


SEMIRINGS = {
    "plus-times": Semiring("a + b", "a * b", 0, np.add, np.multiply),
    "min-plus": Semiring("min(a, b)", "a + b", math.inf, np.minimum, np.add),
    "max-plus": Semiring("max(a, b)", "a + b", -math.inf, np.maximum, np.add),
    "or-and": Semiring("(a != 0) | (b != 0)", "(a != 0) & (b != 0)", 0, np.logical_or, np.logical_and),
}

C_TYPES = {"float32": "float", "float64": "double", "int32": "int"}


@dataclass(frozen=True)
class Algebra:
    dtype: str = "float32"
    semiring: str = "plus-times"

    def __post_init__(self) -> None:
        for what, name, known in (("element type", self.dtype, C_TYPES), ("semiring", self.semiring, SEMIRINGS)):
            if name not in known:
                raise BadInput(f"no {what} is named '{name}'; there are {', '.join(known)}")

    @property
    def is_ordinary(self) -> bool:
        """FP32 plus-times, which every kernel computes."""
        return self.dtype == "float32" and self.is_arithmetic

    @property
    def is_arithmetic(self) -> bool:
        return self.semiring == "plus-times"

    @property
    def is_whole(self) -> bool:
        return np.dtype(self.dtype).kind == "i"

    @property
    def operations(self) -> Semiring:
        return SEMIRINGS[self.semiring]

    @property
    def identity(self) -> np.generic:
        """As an element. Integers have no infinity, so their largest and least values stand for it."""
        value = self.operations.identity
        if self.is_whole and math.isinf(value):
            value = np.iinfo(self.dtype).max if value > 0 else np.iinfo(self.dtype).min
        return self.element(value)

    def element(self, value: float) -> np.generic:
        return np.dtype(self.dtype).type(value)

    def require_scalars(self, alpha: float, beta: float) -> None:
        if not self.is_arithmetic and (alpha != 1 or beta not in (0, 1)):
            raise BadInput(f"{self.semiring} scales nothing: alpha must be 1, and beta 0, or 1 to add the product to C")
        if self.is_whole and not all(float(value).is_integer() and abs(value) < 2**31 for value in (alpha, beta)):
            raise BadInput(f"with {self.dtype}, alpha and beta must be whole numbers that fit it, not {alpha}, {beta}")

    def macros(self) -> dict[str, str]:
        """What portable.cuh reads. Its own defaults are the ordinary ones."""
        if self.is_ordinary:
            return {}
        multiply = self.operations.multiply
        if self.is_whole and math.isinf(self.operations.identity):
            multiply = f"a == IDENTITY || b == IDENTITY ? IDENTITY : {multiply}"
        return {
            "ELEMENT": C_TYPES[self.dtype],
            "IDENTITY": f"(({C_TYPES[self.dtype]}){str(self.identity).replace('inf', 'INFINITY')})",
            "ADD": f"({self.operations.add})",
            "MULTIPLY": f"({multiply})",
        }

    def __str__(self) -> str:
        return f"{self.dtype} {self.semiring}"


def is_portable(path: Path | None) -> bool:
    """Whether a file is written with portable.cuh, and so takes any algebra and runs on OpenCL."""
    return path is not None and bool(re.search(r'^\s*#\s*include\s*["<](.*/)?portable\.cuh', read_text(path), re.M))
