"""The matrices of one run, on the host."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from harness.model.dtypes import as_bytes
from harness.model.fault import Fault, FaultKind, Mismatch
from harness.model.problem import Operand, Problem
from harness.system.threads import chunks, in_parallel
from harness.verify.distributions import Distribution, Draw, uniform
from harness.verify.heap import expect_arrays

# A NaN in every floating-point type, and one that no arithmetic produces. Its two halves are alike.
# It fills whatever a kernel must not read, or must not leave as it is.
POISON = 0x7FFD7FFD


def poison(array: np.ndarray) -> None:
    as_bytes(array).view(np.uint16).fill(POISON & 0xFFFF)


def is_poison(array: np.ndarray) -> np.ndarray:
    """For each 16 bits of a contiguous array."""
    return as_bytes(array).view(np.uint16) == POISON & 0xFFFF


def _storage_for(operand: Operand) -> np.ndarray:
    storage = np.empty(operand.span, operand.element.dtype)
    if operand.span > operand.elements:
        poison(storage)
    return storage


def _holding(operand: Operand, values: np.ndarray | float) -> np.ndarray:
    storage = _storage_for(operand)
    for matrix in operand.views(storage):
        matrix[:] = values
    return storage


@dataclass(frozen=True)
class Inputs:
    problem: Problem
    storage: Mapping[str, np.ndarray]  # flat, gaps included. An operand that is absent is all POISON

    @classmethod
    def of(cls, problem: Problem, a: np.ndarray, b: np.ndarray, c: np.ndarray | None = None) -> "Inputs":
        given = {"A": a, "B": b, **({"C": c} if problem.beta and c is not None else {})}
        return cls(problem, {name: _holding(problem.operands[name], matrix) for name, matrix in given.items()})

    def matrix(self, name: str) -> np.ndarray:
        """The first of a batch."""
        return self.problem.layouts[name].view(self.storage[name])

    def members(self, indices: Iterable[int] | None = None) -> list["Inputs"]:
        """The inputs of each product of a batch, or of some."""
        one, operands = self.problem.member(), self.problem.operands
        return [
            Inputs(one, {name: operands[name].member(array, index) for name, array in self.storage.items()})
            for index in (range(self.problem.batch) if indices is None else indices)
        ]

    def without(self, *names: str) -> "Inputs":
        return replace(self, storage={name: array for name, array in self.storage.items() if name not in names})

    def with_blank_c(self) -> "Inputs":
        """Where beta is 0, C starts as -0.0: harmless to a kernel that reads it, yet told from a zero that it wrote."""
        if self.problem.beta:
            return self
        return replace(self, storage={**self.storage, "C": _holding(self.problem.operands["C"], -0.0)})

    def mismatch(self, got: np.ndarray, row: int, col: int, expected: float | None, extent: str = "") -> Fault:
        """The fault of a C whose first wrong element is that one."""
        value = np.array([got[row, col]])
        if "C" in self.storage:
            unwritten = not self.problem.beta and value.tobytes() == self.matrix("C")[row, col].tobytes()
        else:
            unwritten = bool(is_poison(value).all())
        digits = 17 if value.itemsize == 8 or self.problem.algebra.is_integer else 9
        found = Mismatch(
            int(row),
            int(col),
            float(value[0]),
            None if expected is None else float(expected),
            unwritten,
            extent,
            digits,
        )
        return Fault(FaultKind.WRONG_VALUE, found)


def _fill(matrix: np.ndarray, draw: Draw, seed: tuple[int, ...]) -> None:
    """Each chunk has its own generator, so the values do not depend on the number of threads."""

    def fill(rows: slice) -> None:
        with np.errstate(all="ignore"):
            matrix[rows] = draw(np.random.default_rng((*seed, rows.start)), (len(matrix[rows]), matrix.shape[1]))

    in_parallel(fill, chunks(len(matrix), 2 * max(1, 2**18 // max(matrix.shape[1], 1))))  # from even rows


def random_inputs(problem: Problem, data: Distribution, seed: int, c: Draw = uniform) -> Inputs:
    draws, storage = {"A": data.a, "B": data.b, **({"C": c} if problem.beta else {})}, {}
    expect_arrays(sum(operand.nbytes for operand in problem.operands.values()))
    for name, draw in draws.items():
        operand = problem.operands[name]
        storage[name] = _storage_for(operand)
        is_transposed = operand.layout.col_stride > operand.layout.row_stride
        by_columns = (data.either_order and is_transposed) or (data.b_by_columns and name == "B")
        for index, matrix in enumerate(operand.views(storage[name])):
            _fill(matrix.T if by_columns else matrix, draw, (seed, ord(name) + 256 * index))
    return Inputs(problem, storage)
