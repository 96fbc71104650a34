"""The float64 answer, and how far an element may be from it."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from harness.model.dtypes import ELEMENT_TYPES, ElementType
from harness.model.problem import Precision, Problem
from harness.system.threads import CORES, chunks, in_parallel
from harness.verify.exact import exact_product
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
    unit: np.ndarray  # the error that scores a ratio of 1: 0 where the bits must match, infinite where it is exempt
    rounded_to: ElementType | None = None  # C's type, where that is narrower than the accumulator's

    def ratios(self, got: np.ndarray) -> np.ndarray:
        """For its part of a whole C. One rounding to C's type is free."""
        values, narrow = got[self.rows, self.cols], self.rounded_to
        if narrow is None:
            return error_ratios(values, self.expected, self.unit)
        # Rounding takes infinity for the value that follows the largest.
        top = narrow.largest + narrow.spacing(np.array(narrow.largest))
        values, expected = (np.clip(x, -top, top) for x in (values.astype(np.float64), self.expected))
        return error_ratios(values, expected, self.unit, narrow.spacing(expected) / 2)


def error_ratios(got: np.ndarray, expected: np.ndarray, unit: np.ndarray, free: np.ndarray | None = None) -> np.ndarray:
    """Never NaN: a non-finite value scores 0 if it matches by class and sign, and else infinity."""
    with np.errstate(all="ignore"):
        errors = np.abs(got - expected)
        ratios: np.ndarray = (errors if free is None else np.maximum(errors - free, 0)) / unit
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


def unit_roundoff(problem: Problem, precision: Precision) -> tuple[float, float]:
    """The unit for each 1 of sum|a||b|, and for each term that underflows.

    Times the limit of 16, TF32's is the most that truncating both factors loses, and FP16's is four of its epsilons.
    """
    accumulator, half = problem.accumulator, sums_type(problem, precision)
    if precision == "fp32":
        return accumulator.epsilon, accumulator.smallest
    return (2.0**-13, 2.0**-126) if precision == "tf32" else (half.epsilon / 4, half.smallest / 4)


def sums_type(problem: Problem, precision: Precision) -> ElementType:
    if precision != "fp16":
        return problem.accumulator
    return problem.c_element if problem.c_element.is_half else ELEMENT_TYPES["float16"]


def _patch(inputs: Inputs, precision: Precision, rows: Lines, cols: Lines, sums: list[np.ndarray]) -> Patch:
    problem = inputs.problem
    accumulator, (relative, absolute) = problem.accumulator, unit_roundoff(problem, precision)
    alpha, beta = (float(problem.algebra.element(scalar)) for scalar in (problem.alpha, problem.beta))
    with np.errstate(all="ignore"):
        total, magnitude = functools.reduce(np.add, sums)
        expected, scale = alpha * total, abs(alpha) * magnitude
        if beta:
            c = inputs.matrix("C")[rows, cols].astype(float)
            expected += beta * c
            scale += abs(beta) * finite_magnitudes(c)
    unit = relative * scale + absolute * (problem.k * max(1, abs(alpha)) + 1)
    unit[np.maximum(magnitude, scale) > sums_type(problem, precision).largest] = (
        np.inf
    )  # the result depends on the order of the sum
    return Patch(rows, cols, expected, unit, None if problem.c_element == accumulator else problem.c_element)


def is_sampled(problem: Problem) -> bool:
    """Of one product. Sums in float64 or int32, and other semirings, are always verified in full."""
    if problem.algebra.is_exact or problem.accumulator.name != "float32":
        return False
    too_slow = problem.multiply_adds > MOST_MULTIPLY_ADDS or problem.m * problem.n > MOST_ELEMENTS
    return too_slow and min(problem.m, problem.n) > 2 * SAMPLED_LINES


def _sample(count: int, rng: np.random.Generator) -> np.ndarray:
    """The edges, where kernels go wrong, and lines at random."""
    return np.unique(np.concatenate([[0, count - 2, count - 1], rng.integers(count, size=SAMPLED_LINES - 3)]))


def _places(inputs: Inputs, seed: int) -> list[tuple[Lines, Lines]]:
    m, n, k = inputs.problem.m, inputs.problem.n, inputs.problem.k

    def cut(count: int, other: int) -> list[slice]:
        return chunks(count, max(SIDE, PIECE // max(other, k, 1)))

    if not is_sampled(inputs.problem):
        return [(down, across) for down in cut(m, n) for across in cut(n, m)]
    rng = np.random.default_rng(seed)
    rows, cols = _sample(m, rng), _sample(n, rng)
    return [*((rows, part) for part in cut(n, SAMPLED_LINES)), *((part, cols) for part in cut(m, SAMPLED_LINES))]


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _exact_patches(inputs: Inputs) -> list[Patch]:
    def patch(place: tuple[slice, slice]) -> Patch:
        expected = exact_product(inputs, *place)
        return Patch(*place, expected, np.broadcast_to(0.0, expected.shape))

    with _thread_pools().limit(limits=1, user_api="blas"):
        return in_parallel(
            patch, itertools.product(chunks(inputs.problem.m, SIDE // 2), chunks(inputs.problem.n, SIDE))
        )


def reference(inputs: Inputs, seed: int, precision: Precision = "fp32") -> list[Patch]:
    """Where there are too few patches to keep the cores busy, they share out k as well."""
    if inputs.problem.algebra.is_exact:
        return _exact_patches(inputs)
    places, k = _places(inputs, seed), inputs.problem.k if inputs.problem.algebra.element(inputs.problem.alpha) else 0
    depths = chunks(k, max(SIDE // 2, 1 + k * len(places) // (3 * CORES))) or [slice(0, 0)]
    with _thread_pools().limit(limits=1, user_api="blas"):  # else each of our threads would queue for all of BLAS's
        sums = in_parallel(lambda task: _sums(inputs, *task), [(*place, depth) for place in places for depth in depths])
    own_sums = (sums[part] for part in chunks(len(sums), len(depths)))
    return in_parallel(lambda task: _patch(inputs, precision, *task[0], task[1]), zip(places, own_sums, strict=True))
