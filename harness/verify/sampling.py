"""Chooses which elements of an output, and which members of a batch, are compared with the reference."""

import numpy as np

from harness.model.problem import Problem
from harness.operations.catalog import operands_of, operation_for
from harness.operations.patch import PIECE, SIDE, Place
from harness.system.threads import chunks

# Past either of these, only some rows and columns get a reference.
MOST_MULTIPLY_ADDS = 2**33
MOST_ELEMENTS = 2**24
SAMPLED_LINES = 24
MOST_JUDGED = 128  # members of a batch


def _can_sample(problem: Problem) -> bool:
    """Say whether a projection can cover what a sample leaves out. It cannot see through an activation."""
    return operation_for(problem).sampling is not None and not problem.epilogue


def _output_shape(problem: Problem) -> tuple[int, int]:
    layout = operands_of(problem)[operation_for(problem).output].layout
    return layout.rows, layout.cols


def is_sampled(problem: Problem) -> bool:
    """Say whether only some lines of one member get a reference. Sums in float64 are always verified in full."""
    rows, cols = _output_shape(problem)
    too_slow = problem.multiply_adds > MOST_MULTIPLY_ADDS or rows * cols > MOST_ELEMENTS
    is_float32 = problem.accumulator.name == "float32"
    return too_slow and min(rows, cols) > 2 * SAMPLED_LINES and is_float32 and _can_sample(problem)


def _sample(count: int, rng: np.random.Generator) -> np.ndarray:
    """Pick the lines at the edges, where kernels go wrong, and others at random."""
    return np.unique(np.concatenate([[0, count - 2, count - 1], rng.integers(count, size=SAMPLED_LINES - 3)]))


def judged_places(problem: Problem, seed: int) -> list[Place]:
    (m, n), rng = _output_shape(problem), np.random.default_rng(seed)

    def cut(count: int, other: int) -> list[slice]:
        return chunks(count, max(SIDE, PIECE // max(other, problem.k, 1)))

    if not is_sampled(problem):
        return [(down, across) for down in cut(m, n) for across in cut(n, m)]
    rows, cols = _sample(m, rng), _sample(n, rng)
    return [*((rows, part) for part in cut(n, SAMPLED_LINES)), *((part, cols) for part in cut(m, SAMPLED_LINES))]


def judged_members(problem: Problem, seed: int) -> list[int]:
    """Pick the first and last members of a long batch, and others at random. The projection then covers every one."""
    if problem.batch <= MOST_JUDGED or not _can_sample(problem):
        return list(range(problem.batch))
    others = np.random.default_rng(seed).permutation(np.arange(1, problem.batch - 1))[: MOST_JUDGED - 2]
    return [0, *sorted(others.tolist()), problem.batch - 1]
