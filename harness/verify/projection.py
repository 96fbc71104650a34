"""Catches one wrong element in a product too large for a full reference.

On small integers every order of summation is exact, so C times a random vector must equal A (B x) to the bit.
"""

import functools
from dataclasses import replace

import numpy as np

from harness.model.problem import Problem
from harness.system.threads import in_parallel, row_chunks
from harness.verify.distributions import Distribution
from harness.verify.inputs import Inputs, random_inputs
from harness.verify.judge import describe


def _small_integers(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """-3, -1, 1 or 3: no zeros, so that every dropped term shows."""
    count = shape[0] * shape[1]
    random_bytes = rng.bit_generator.random_raw(count // 8 + 1).view(np.int8)[:count]
    return (random_bytes.reshape(shape) >> 6) * 2 + 1


def _times(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    def part(rows: slice) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.einsum("ij,j->i", matrix[rows], vector, dtype=np.float64)

    return np.concatenate(in_parallel(part, row_chunks(matrix)) or [np.zeros(0)])


class Projection:
    def __init__(self, problem: Problem, seed: int) -> None:
        """Takes the problem's shape and layout. Its alpha and beta become integers, and stay zero if they are."""
        whole = replace(problem, alpha=2.0 if problem.alpha else 0.0, beta=-1.0 if problem.beta else 0.0)
        integers = Distribution("small integers", _small_integers, _small_integers, either_order=True)
        self.inputs: Inputs = random_inputs(whole, integers, seed, c=_small_integers)
        self._vector = np.random.default_rng(seed).integers(1, 1024, problem.n).astype(np.float64)

    @functools.cached_property
    def _expected(self) -> np.ndarray:
        problem, matrix = self.inputs.problem, self.inputs.matrix
        expected = problem.alpha * _times(matrix("A"), _times(matrix("B"), self._vector))
        return expected + problem.beta * _times(matrix("C"), self._vector) if problem.beta else expected

    def fault(self, got: np.ndarray) -> str:
        wrong = np.flatnonzero(_times(got, self._vector) != self._expected)
        if not len(wrong):
            return ""
        problem, matrix, row = self.inputs.problem, self.inputs.matrix, wrong[0]
        expected = problem.alpha * _times(matrix("B").T, matrix("A")[row].astype(np.float64))
        if problem.beta:
            expected += problem.beta * matrix("C")[row]
        col = np.flatnonzero(got[row] != expected)[0]
        return (
            f"on small integers {len(wrong):,} of {problem.m:,} rows are wrong; "
            f"C[{row}, {col}] is {describe(got[row, col])}, and should be {expected[col]:.9g}"
        )
