"""Catches one wrong element in a product too large for a full reference.

On small integers every order of summation is exact, so C times a random vector must equal A (B x) to the bit.
"""

import functools
from dataclasses import replace

import numpy as np

from harness.model.problem import Precision, Problem
from harness.system.threads import in_parallel, row_chunks
from harness.verify.distributions import Distribution
from harness.verify.inputs import Inputs, random_inputs
from harness.verify.judge import Verdict

UNPAIRED = 8  # or one more. Then |2 * sum - c| is at most 165, and bfloat16 holds every integer up to 256


def _small_integers(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """-3, -1, 1 or 3: no zeros, so that every dropped term shows."""
    count = shape[0] * shape[1]
    random_bytes = rng.bit_generator.random_raw(count // 8 + 1).view(np.int8)[:count]
    return (random_bytes.reshape(shape) >> 6) * 2 + 1


def _signs(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Their partial sums stay exact in 16 bits for longest."""
    return np.sign(_small_integers(rng, shape))


def _times(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    def part(rows: slice) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.einsum("ij,j->i", matrix[rows], vector, dtype=np.float64)

    return np.concatenate(in_parallel(part, row_chunks(matrix)) or [np.zeros(0)])


def _cancel_in_pairs(inputs: Inputs, seed: int) -> None:
    """Keeps every sum exact in 16 bits: all but a few terms get a partner, anywhere along K, that cancels them."""
    order = np.random.default_rng(seed).permutation(inputs.problem.k)[UNPAIRED:]
    first, second = order[: len(order) // 2 * 2].reshape(2, -1)
    for member in inputs.members():
        a, b = member.matrix("A"), member.matrix("B")
        a[:, second], b[second] = a[:, first], -b[first]


class Projection:
    def __init__(self, problem: Problem, seed: int, precision: Precision = "fp32") -> None:
        """Takes the problem's shape and layout. Its scalars become integers that a kernel without them takes too."""
        whole = replace(
            problem, alpha=problem.alpha if problem.alpha in (0, 1) else 2.0, beta=-1.0 if problem.beta else 0.0
        )
        draw = _signs if precision == "fp16" else _small_integers
        integers = Distribution("small integers", draw, draw, either_order=True)
        self.inputs: Inputs = random_inputs(whole, integers, seed, c=_small_integers)
        if problem.c_element.is_half or precision == "fp16":
            _cancel_in_pairs(self.inputs, seed)
        self._vector = np.random.default_rng(seed).integers(1, 1024, problem.n).astype(np.float64)

    @functools.cached_property
    def _expected(self) -> list[np.ndarray]:
        def of(member: Inputs) -> np.ndarray:
            problem, matrix = member.problem, member.matrix
            expected = problem.alpha * _times(matrix("A"), _times(matrix("B"), self._vector))
            return expected + problem.beta * _times(matrix("C"), self._vector) if problem.beta else expected

        return list(map(of, self.inputs.members()))

    def verdict(self, got: np.ndarray, index: int = 0) -> Verdict:
        """On the C of one product of the batch."""
        wrong = np.flatnonzero(_times(got, self._vector) != self._expected[index])
        if not len(wrong):
            return Verdict()
        member, row = self.inputs.members([index])[0], wrong[0]
        problem, matrix = member.problem, member.matrix
        expected = problem.alpha * _times(matrix("B").T, matrix("A")[row].astype(np.float64))
        if problem.beta:
            expected += problem.beta * matrix("C")[row].astype(np.float64)
        col = np.flatnonzero(got[row] != expected)[0]
        extent = f"on small integers {len(wrong):,} of {problem.m:,} rows are wrong"
        return Verdict(member.mismatch(got, row, col, expected[col], extent))
