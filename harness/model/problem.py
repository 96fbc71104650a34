"""What is to be computed: C = alpha * A * B + beta * C."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from harness.errors import BadInput
from harness.model.algebra import Algebra
from harness.model.dtypes import ELEMENT_TYPES, ElementType

Operation = Literal["gemm", "gemv"]
Precision = Literal[
    "fp32", "tf32", "fp16"
]  # of products and sums. The first is the accumulator's own, whichever that is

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
class Operand:
    """A matrix, or a batch of them that start `batch_stride` elements apart. A stride of 0 repeats one matrix."""

    element: ElementType
    layout: Layout
    batch: int = 1
    batch_stride: int = 0

    @property
    def span(self) -> int:
        """Elements from the first to the last, gaps included."""
        return self.layout.span + (self.batch - 1) * self.batch_stride if self.layout.span else 0

    @property
    def nbytes(self) -> int:
        return self.span * self.element.itemsize

    @property
    def matrices(self) -> int:
        """How many distinct ones it holds."""
        return self.batch if self.batch_stride else 1

    @property
    def elements(self) -> int:
        return self.matrices * self.layout.rows * self.layout.cols

    def member(self, storage: np.ndarray, index: int) -> np.ndarray:
        """The storage of one matrix, within a flat array of `span` elements."""
        return storage[index * self.batch_stride :][: self.layout.span]

    def views(self, storage: np.ndarray) -> list[np.ndarray]:
        """Each distinct matrix."""
        return [self.layout.view(self.member(storage, index)) for index in range(self.matrices)]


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
    dtype: str = "float32"  # of A and B
    semiring: str = "plus-times"
    c_dtype: str | None = None  # the accumulator's type, where C has that and not `dtype`
    batch: int = 1
    batch_strides: tuple[int, int, int] | None = None  # of A, B and C, in elements; None means no gap
    trans_c: bool = False
    bias: bool = False  # a buffer "bias" of n elements is added to every row of C; only the library call has one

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
            ("ldc", self.ldc, self.m if self.trans_c else self.n),
        ):
            if leading is not None and leading < least:
                raise BadInput(f"{name} is {leading}, but a stored row has {least} elements")
        if self.c_dtype not in (None, self.accumulator.name):
            raise BadInput(f"with {self.dtype} inputs C is {self.dtype} or {self.accumulator.name}, not {self.c_dtype}")
        if self.batch < 1:
            raise BadInput(f"a batch has at least one product, not {self.batch}")
        if self.batch_strides and (min(self.batch_strides) < 0 or self.batch_strides[2] < self.c.span):
            raise BadInput("batch strides cannot be negative, and the matrices of C cannot overlap")

    @property
    def algebra(self) -> Algebra:
        return Algebra(self.dtype, self.semiring)

    @property
    def element_bytes(self) -> int:
        """Of A and B."""
        return ELEMENT_TYPES[self.dtype].itemsize

    @property
    def accumulator(self) -> ElementType:
        """The type of the products and their sums, and of alpha and beta."""
        return ELEMENT_TYPES[self.dtype].accumulator

    @property
    def c_element(self) -> ElementType:
        return ELEMENT_TYPES[self.c_dtype or self.dtype]

    @property
    def operands(self) -> dict[str, Operand]:
        """By the buffer names that plans use."""
        elements = (ELEMENT_TYPES[self.dtype], ELEMENT_TYPES[self.dtype], self.c_element)
        strides = self.batch_strides or [layout.span for layout in self.layouts.values()]
        return {
            name: Operand(element, layout, self.batch, stride)
            for (name, layout), element, stride in zip(self.layouts.items(), elements, strides, strict=True)
        }

    @property
    def a(self) -> Layout:
        return _layout(self.m, self.k, self.trans_a, self.lda)

    @property
    def b(self) -> Layout:
        return _layout(self.k, self.n, self.trans_b, self.ldb)

    @property
    def c(self) -> Layout:
        return _layout(self.m, self.n, self.trans_c, self.ldc)

    @property
    def layouts(self) -> dict[str, Layout]:
        return {"A": self.a, "B": self.b, "C": self.c}

    @property
    def multiply_adds(self) -> int:
        return self.batch * self.m * self.n * self.k

    @property
    def least_bytes(self) -> int:
        """Each input read once, and C written once."""
        a, b, c = (operand.elements * operand.element.itemsize for operand in self.operands.values())
        return a + b + (2 * c if self.beta else c)

    @property
    def size(self) -> str:
        """As --size takes it."""
        one = f"{self.m}x{self.k}" if self.op == "gemv" else f"{self.m}x{self.n}x{self.k}"
        return f"{self.batch}x{one}" if self.batch > 1 else one

    def member(self) -> "Problem":
        """One product of the batch."""
        return replace(self, batch=1, batch_strides=None)

    def packed(self) -> "Problem":
        return replace(self, trans_a=False, trans_b=False, trans_c=False, lda=None, ldb=None, ldc=None)

    def __str__(self) -> str:
        layout = f" {'NT'[self.trans_a]}{'NT'[self.trans_b]}" if self.trans_a or self.trans_b else ""
        layout += ", C transposed" if self.trans_c else ""
        algebra = "" if self.algebra.is_fp32_plus_times else f" {self.algebra}"
        output = f" into {self.c_dtype}" if self.c_dtype else ""
        return self.size + layout + algebra + output


_FORMS = {"gemm": "N, MxNxK or BATCHxMxNxK", "gemv": "N or MxN"}


def problem_of(sizes: Sequence[int], op: Operation) -> Problem:
    """One size stands for all."""
    if op == "gemm" and len(sizes) == 4:
        return Problem(sizes[1], sizes[2], sizes[3], batch=sizes[0])
    if len(sizes) not in (1, 2 if op == "gemv" else 3):
        raise BadInput(f"size '{'x'.join(map(str, sizes))}' is not {_FORMS[op]} in whole numbers")
    m, n, k = (list(sizes) * 3)[:3]
    return Problem(m, 1, n, op=op) if op == "gemv" else Problem(m, n, k)


def parse_sizes(text: str, op: Operation = "gemm") -> list[Problem]:
    """Reads `1024,35x79x19`."""
    problems = []
    for item in (item.strip() for item in text.split(",")):
        parts = re.split(r"\s*[xX\N{MULTIPLICATION SIGN}]\s*", item)
        if any(re.fullmatch(r"-[0-9]+", part) for part in parts):
            raise BadInput(f"size '{item}' is negative")
        if not all(re.fullmatch(r"[0-9]{1,30}", part) for part in parts):
            raise BadInput(f"size '{item}' is not {_FORMS[op]} in whole numbers")
        if any(len(part) > 1 and part[0] == "0" for part in parts):
            raise BadInput(f"size '{item}' has a leading zero: commas separate sizes, so write 1024, not 1,024")
        problems.append(problem_of([int(part) for part in parts], op))
    return problems
