"""The float64 answer, and how far an element may be from it."""

import functools
from dataclasses import dataclass

import numpy as np
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from harness.model.problem import LARGEST_FLOAT32
from harness.system.threads import CORES, chunks, in_parallel
from harness.verify.inputs import Inputs

# Past either of these, only some rows and columns get a reference.
MOST_MULTIPLY_ADDS = 2**33
MOST_ELEMENTS = 2**24
SAMPLED_LINES = 24

SIDE = 512  # of a patch, unless the problem is thin
PIECE = SIDE * SIDE  # elements of A or B that are widened at a time, so that they stay in the cache

Lines = slice | np.ndarray  # rows or columns; of a patch's two, at most one is an array


@dataclass(frozen=True)
class Patch:
    """Part of C."""

    rows: Lines
    cols: Lines
    expected: np.ndarray
    unit: np.ndarray  # the error that scores a ratio of 1; infinite where the element is exempt


def error_ratios(got: np.ndarray, expected: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Never NaN: a non-finite value scores 0 if it matches by class and sign, and else infinity."""
    with np.errstate(all="ignore"):
        ratios: np.ndarray = np.abs(got - expected) / unit
    odd = ~np.isfinite(ratios)
    if odd.any():
        matches = (got == expected) | (np.isnan(got) & np.isnan(expected)) | np.isinf(unit)
        ratios[odd] = np.where(matches[odd], 0, np.inf)
    return ratios


def finite_magnitudes(values: np.ndarray) -> np.ndarray:
    magnitudes: np.ndarray = np.abs(values, dtype=np.float64)
    if not np.isfinite(magnitudes.max(initial=0)):
        magnitudes[~np.isfinite(magnitudes)] = 0
    return magnitudes


def _sums(inputs: Inputs, rows: Lines, cols: Lines, depths: slice) -> np.ndarray:
    """Of a*b and of |a||b| over some of k, stacked. The second leaves out what is not finite."""
    left, right = inputs.matrix("A")[:, depths], inputs.matrix("B")[depths]
    sums = np.zeros((2, len(left[rows, :0]), right[:0, cols].shape[1]))
    with np.errstate(all="ignore"):
        for depth in chunks(len(right), PIECE // max(sums.shape[1:])):
            a, b = left[rows, depth].astype(float), right[depth, cols].astype(float)
            sums[0] += a @ b
            magnitude = np.abs(a, out=a) @ np.abs(b, out=b)
            sums[1] += magnitude if np.isfinite(magnitude.max()) else finite_magnitudes(a) @ finite_magnitudes(b)
    return sums


def _patch(inputs: Inputs, rows: Lines, cols: Lines, sums: list[np.ndarray]) -> Patch:
    problem = inputs.problem
    alpha, beta = float(np.float32(problem.alpha)), float(np.float32(problem.beta))
    with np.errstate(all="ignore"):
        total, magnitude = functools.reduce(np.add, sums)
        expected, scale = alpha * total, abs(alpha) * magnitude
        if beta:
            c = inputs.matrix("C")[rows, cols].astype(float)
            expected += beta * c
            scale += abs(beta) * finite_magnitudes(c)
    unit = 2.0**-23 * scale + 2.0**-149 * (problem.k * max(1, abs(alpha)) + 1)
    unit[np.maximum(magnitude, scale) > LARGEST_FLOAT32] = np.inf  # the result depends on the order of the sum
    return Patch(rows, cols, expected, unit)


def is_sampled(inputs: Inputs) -> bool:
    problem = inputs.problem
    too_slow = problem.multiply_adds > MOST_MULTIPLY_ADDS or problem.m * problem.n > MOST_ELEMENTS
    return too_slow and min(problem.m, problem.n) > 2 * SAMPLED_LINES


def _sample(count: int, rng: np.random.Generator) -> np.ndarray:
    """The edges, where kernels go wrong, and lines at random."""
    return np.unique(np.concatenate([[0, count - 2, count - 1], rng.integers(count, size=SAMPLED_LINES - 3)]))


def _places(inputs: Inputs, seed: int) -> list[tuple[Lines, Lines]]:
    m, n, k = inputs.problem.m, inputs.problem.n, inputs.problem.k

    def cut(count: int, other: int) -> list[slice]:
        return chunks(count, max(SIDE, PIECE // max(other, k, 1)))

    if not is_sampled(inputs):
        return [(down, across) for down in cut(m, n) for across in cut(n, m)]
    rng = np.random.default_rng(seed)
    rows, cols = _sample(m, rng), _sample(n, rng)
    return [*((rows, part) for part in cut(n, SAMPLED_LINES)), *((part, cols) for part in cut(m, SAMPLED_LINES))]


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def reference(inputs: Inputs, seed: int) -> list[Patch]:
    """Where there are too few patches to keep the cores busy, they share out k as well."""
    places, k = _places(inputs, seed), inputs.problem.k if np.float32(inputs.problem.alpha) else 0
    depths = chunks(k, max(SIDE // 2, 1 + k * len(places) // (3 * CORES))) or [slice(0, 0)]
    with _thread_pools().limit(limits=1, user_api="blas"):  # else each of our threads would queue for all of BLAS's
        sums = in_parallel(lambda task: _sums(inputs, *task), [(*place, depth) for place in places for depth in depths])
    own_sums = (sums[part] for part in chunks(len(sums), len(depths)))
    return in_parallel(lambda task: _patch(inputs, *task[0], task[1]), zip(places, own_sums, strict=True))
