"""The float64 answer, and how far an element may be from it."""

import functools
from dataclasses import dataclass

import numpy as np
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from harness.core.inputs import Inputs
from harness.core.threads import CORES, chunks, in_parallel
from harness.data.problem import LARGEST_FLOAT32

# Past either of these, only some rows and columns get a reference.
MOST_MULTIPLY_ADDS = 2**33
MOST_ELEMENTS = 2**24
SAMPLED_LINES = 24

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


def _patch(inputs: Inputs, rows: Lines, cols: Lines) -> Patch:
    problem = inputs.problem
    alpha, beta = float(np.float32(problem.alpha)), float(np.float32(problem.beta))
    shape = np.broadcast_to(0, (problem.m, problem.n))[rows, cols].shape
    total, magnitude = np.zeros(shape), np.zeros(shape)
    with np.errstate(all="ignore"):
        for depth in chunks(problem.k if alpha else 0, 2**19 // max(shape)):
            a, b = inputs.matrix("A")[rows, depth].astype(float), inputs.matrix("B")[depth, cols].astype(float)
            total += a @ b
            magnitude += finite_magnitudes(a) @ finite_magnitudes(b)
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


def _spread(count: int, other: int) -> list[slice]:
    """Pieces of one side of C, which give patches of a handy size and work for every core."""
    return chunks(count, min(2**18 // max(other, 1), max(32, count // CORES)))


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def reference(inputs: Inputs, seed: int) -> list[Patch]:
    m, n = inputs.problem.m, inputs.problem.n
    places: list[tuple[Lines, Lines]]
    if is_sampled(inputs):
        rng = np.random.default_rng(seed)
        rows, cols = _sample(m, rng), _sample(n, rng)
        places = [(rows, part) for part in _spread(n, 256)]
        places += [(part, cols) for part in _spread(m, 256)]
    elif m >= n:
        places = [(part, across) for part in _spread(m, min(n, 1024)) for across in chunks(n, 1024)]
    else:
        places = [(down, part) for down in chunks(m, 1024) for part in _spread(n, min(m, 1024))]
    with _thread_pools().limit(limits=1, user_api="blas"):  # else each of our threads would queue for all of BLAS's
        return in_parallel(lambda place: _patch(inputs, *place), places)
