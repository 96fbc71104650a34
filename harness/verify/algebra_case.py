"""Inputs and their judge for any product but the ordinary one, FP32 plus-times.

float64 plus-times is judged as FP32 is, in its own units. Everything else must match to the bit.
"""

import functools
import math

import numpy as np

from harness.errors import BadInput
from harness.model.algebra import Algebra
from harness.model.problem import Problem
from harness.system.threads import chunks, in_parallel
from harness.verify.inputs import POISON, Inputs
from harness.verify.judge import LIMIT, Verdict
from harness.verify.reference import error_ratios, finite_magnitudes


def _draw(algebra: Algebra, rng: np.random.Generator, lines: int, length: int) -> np.ndarray:
    """A's rows, or B's columns.

    A minimum or an `or` of many like terms hides the loss of one, and a pad of zero. So outside plus-times each line
    has its own share of terms, from one to all, with the identity for the rest; and its own offset.
    """
    values = rng.uniform(-1, 1, (lines, length))
    if algebra.is_arithmetic:
        return (np.copysign(np.ceil(3 * np.abs(values)), values) if algebra.is_whole else values).astype(algebra.dtype)
    values += rng.uniform(-3, 3, (lines, 1))
    elements = (1000 * values if algebra.is_whole else values).astype(algebra.dtype)
    share = float(max(length, 1)) ** rng.uniform(-1, 0, (lines, 1))
    elements[rng.random(elements.shape) > share] = algebra.identity
    return elements


def algebra_inputs(problem: Problem, seed: int) -> Inputs:
    draw = functools.partial(_draw, problem.algebra, np.random.default_rng(seed))
    m, n, k = problem.m, problem.n, problem.k
    return Inputs.of(problem, draw(m, k), draw(n, k).T, draw(m, n) if problem.beta else None)


def _operand(inputs: Inputs, name: str) -> np.ndarray:
    """Integers become float64, which holds them exactly and has a true infinity."""
    matrix, algebra = inputs.matrix(name), inputs.problem.algebra
    if algebra.is_whole:
        return np.where(matrix == algebra.identity, algebra.operations.identity, matrix.astype(np.float64))
    return np.ascontiguousarray(matrix)


def require_meaningful(inputs: Inputs) -> None:
    """Refuses values on which C, NumPy and OpenCL need not agree."""
    problem, algebra = inputs.problem, inputs.problem.algebra
    for name in () if algebra.is_arithmetic else inputs.storage:
        if not (np.isfinite(matrix := inputs.matrix(name)) | (matrix == algebra.identity)).all():
            raise BadInput(f"{name.lower()} holds a NaN, or an infinity that has no meaning in {algebra.semiring}")
    if not algebra.is_whole:
        return
    a, b, *c = (finite_magnitudes(_operand(inputs, name)) for name in inputs.storage)
    if algebra.is_arithmetic:
        largest = max(1, abs(problem.alpha)) * (a @ b.max(axis=1, initial=0)).max(initial=0)
        largest += abs(problem.beta) * np.max(c, initial=0)
    else:
        largest = algebra.operations.numpy_multiply(a.max(initial=0), b.max(initial=0))
    if largest >= np.iinfo(algebra.dtype).max:
        raise BadInput(f"this product may overflow {algebra.dtype}: use float64, or smaller values")


class AlgebraJudge:
    def __init__(self, inputs: Inputs, signed_uniform: bool) -> None:
        require_meaningful(inputs)
        self.inputs, self.problem, self.algebra = inputs, inputs.problem, inputs.problem.algebra
        # The reference rounds too. On a user's data the limit is the most that two honest sums can differ by.
        self.limit = LIMIT if signed_uniform else max(LIMIT, self.problem.k + 2.0)

    def _scaled_product(self, magnitudes: bool = False) -> np.ndarray:
        def term(name: str) -> np.ndarray:
            return finite_magnitudes(_operand(self.inputs, name)) if magnitudes else _operand(self.inputs, name)

        alpha, beta = (abs(x) if magnitudes else x for x in (self.problem.alpha, self.problem.beta))
        with np.errstate(all="ignore"):
            total = alpha * (term("A") @ term("B")) if alpha else np.zeros((self.problem.m, self.problem.n))
            return total + beta * term("C") if beta else total

    def _semiring_product(self) -> np.ndarray:
        a, b, operations = _operand(self.inputs, "A"), _operand(self.inputs, "B"), self.algebra.operations
        total = np.full((self.problem.m, self.problem.n), operations.identity, a.dtype)

        def fill(rows: slice) -> None:
            with np.errstate(all="ignore"):
                for k in range(self.problem.k):
                    operations.numpy_add(
                        total[rows], operations.numpy_multiply(a[rows, k, None], b[k]), out=total[rows]
                    )

        in_parallel(fill, chunks(self.problem.m, 2**17 // max(self.problem.n, 1)))
        return operations.numpy_add(total, _operand(self.inputs, "C")).astype(a.dtype) if self.problem.beta else total

    @functools.cached_property
    def _scale(self) -> np.ndarray:
        return self._scaled_product(magnitudes=True)

    @functools.cached_property
    def expected(self) -> np.ndarray:
        algebra = self.algebra
        expected = self._scaled_product() if algebra.is_arithmetic else self._semiring_product()
        if algebra.is_whole:
            expected = np.where(np.isinf(expected), algebra.identity, expected)
        return expected.astype(algebra.dtype)

    def _fault(self, got: np.ndarray, wrong: np.ndarray) -> str:
        if not wrong.any():
            return ""
        row, col = np.unravel_index(wrong.argmax(), wrong.shape)
        unwritten = (np.array([got[row, col]]).view(np.uint32) == POISON).all()
        return (
            f"{wrong.sum():,} of {wrong.size:,} elements are wrong; C[{row}, {col}] is "
            f"{'never written' if unwritten else got[row, col]}, and should be {self.expected[row, col]}"
        )

    def __call__(self, got: np.ndarray) -> Verdict:
        expected = self.expected
        with np.errstate(all="ignore"):
            difference = float(finite_magnitudes(got.astype(np.float64) - expected).max(initial=0))
        if self.algebra.is_whole or not self.algebra.is_arithmetic:
            return Verdict(self._fault(got, got != expected), max_abs_diff=difference)
        unit = 2.0**-52 * self._scale + math.ulp(0) * (self.problem.k * max(1, abs(self.problem.alpha)) + 1)
        ratios = error_ratios(got, expected, unit)
        return Verdict(self._fault(got, ratios > self.limit), float(ratios.max(initial=0)), self.limit, difference)
