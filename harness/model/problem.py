"""What is to be computed: C = alpha * A * B + beta * C."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from harness.errors import BadInput
from harness.model.algebra import Algebra

Operation = Literal["gemm", "gemv"]

# Kernels take sizes as `int`, and round them up to whole tiles.
LARGEST_DIMENSION = 2**30
LARGEST_FLOAT32 = 3.4028234663852886e38


@dataclass(frozen=True)
class Layout:
    """Where a matrix's elements lie. Strides count elements."""

    rows: int
    cols: int
    row_stride: int
    col_stride: int

    @property
    def span(self) -> int:
        """Elements from the first to the last, gaps included."""
        if self.rows == 0 or self.cols == 0:
            return 0
        return (self.rows - 1) * self.row_stride + (self.cols - 1) * self.col_stride + 1

    @property
    def leading(self) -> int:
        """From one stored row to the next, whether or not the matrix is transposed."""
        return max(self.row_stride, self.col_stride)

    @property
    def is_packed(self) -> bool:
        """Row-major, with no gaps."""
        return self.span == 0 or (
            (self.rows == 1 or self.row_stride == self.cols) and (self.cols == 1 or self.col_stride == 1)
        )

    def transposed(self) -> "Layout":
        return Layout(self.cols, self.rows, self.col_stride, self.row_stride)

    def view(self, storage: np.ndarray) -> np.ndarray:
        """The matrix, within a flat array of `span` elements."""
        strides = (self.row_stride * storage.itemsize, self.col_stride * storage.itemsize)
        return np.lib.stride_tricks.as_strided(storage, (self.rows, self.cols), strides)


def _layout(rows: int, cols: int, transposed: bool, leading: int | None) -> Layout:
    if transposed:
        return Layout(rows, cols, 1, leading or rows)
    return Layout(rows, cols, leading or cols, 1)


@dataclass(frozen=True)
class Problem:
    """A is m x k, B is k x n and C is m x n, all row-major unless transposed. A GEMV is the case n = 1."""

    m: int
    n: int
    k: int
    alpha: float = 1.0
    beta: float = 0.0
    trans_a: bool = False
    trans_b: bool = False
    lda: int | None = None  # elements from one stored row to the next; None means no gap
    ldb: int | None = None
    ldc: int | None = None
    op: Operation = "gemm"
    dtype: str = "float32"
    semiring: str = "plus-times"

    def __post_init__(self) -> None:
        for size in (self.m, self.n, self.k):
            if not 0 <= size <= LARGEST_DIMENSION:
                raise BadInput(f"size {size} is out of range: each dimension goes from 0 to {LARGEST_DIMENSION:,}")
        if self.op == "gemv" and self.n != 1:
            raise BadInput(f"a GEMV has n = 1, and this problem has n = {self.n}")
        for name, value in (("alpha", self.alpha), ("beta", self.beta)):
            if not abs(value) <= LARGEST_FLOAT32:
                raise BadInput(f"{name} must be a finite float32, not {value}")
        self.algebra.require_scalars(self.alpha, self.beta)
        for name, leading, least in (
            ("lda", self.lda, self.m if self.trans_a else self.k),
            ("ldb", self.ldb, self.k if self.trans_b else self.n),
            ("ldc", self.ldc, self.n),
        ):
            if leading is not None and leading < least:
                raise BadInput(f"{name} is {leading}, but a stored row has {least} elements")

    @property
    def algebra(self) -> Algebra:
        return Algebra(self.dtype, self.semiring)

    @property
    def element_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def a(self) -> Layout:
        return _layout(self.m, self.k, self.trans_a, self.lda)

    @property
    def b(self) -> Layout:
        return _layout(self.k, self.n, self.trans_b, self.ldb)

    @property
    def c(self) -> Layout:
        return _layout(self.m, self.n, False, self.ldc)

    @property
    def layouts(self) -> dict[str, Layout]:
        """By the buffer names that plans use."""
        return {"A": self.a, "B": self.b, "C": self.c}

    @property
    def multiply_adds(self) -> int:
        return self.m * self.n * self.k

    @property
    def least_bytes(self) -> int:
        """Each input read once, and C written once."""
        return self.element_bytes * (self.m * self.k + self.k * self.n + self.m * self.n * (2 if self.beta else 1))

    @property
    def size(self) -> str:
        """As --size takes it."""
        return f"{self.m}x{self.k}" if self.op == "gemv" else f"{self.m}x{self.n}x{self.k}"

    def packed(self) -> "Problem":
        return replace(self, trans_a=False, trans_b=False, lda=None, ldb=None, ldc=None)

    def __str__(self) -> str:
        layout = f" {'NT'[self.trans_a]}{'NT'[self.trans_b]}" if self.trans_a or self.trans_b else ""
        return self.size + layout + ("" if self.algebra.is_ordinary else f" {self.algebra}")


def parse_sizes(text: str, op: Operation = "gemm") -> list[Problem]:
    """Reads `1024,35x79x19`."""
    form = "N or MxN" if op == "gemv" else "N or MxNxK"
    problems = []
    for item in (item.strip() for item in text.split(",")):
        parts = re.split(r"\s*[xX\N{MULTIPLICATION SIGN}]\s*", item)
        if any(re.fullmatch(r"-[0-9]+", part) for part in parts):
            raise BadInput(f"size '{item}' is negative")
        if len(parts) not in (1, 2 if op == "gemv" else 3) or not all(re.fullmatch(r"[0-9]{1,30}", p) for p in parts):
            raise BadInput(f"size '{item}' is not {form} in whole numbers")
        if any(len(part) > 1 and part[0] == "0" for part in parts):
            raise BadInput(f"size '{item}' has a leading zero: commas separate sizes, so write 1024, not 1,024")
        m, n, k = ([int(part) for part in parts] * 3)[:3]
        problems.append(Problem(m, 1, n, op=op) if op == "gemv" else Problem(m, n, k))
    return problems
