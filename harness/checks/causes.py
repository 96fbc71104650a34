"""Looks at a wrong C: where it is wrong, and which mistake would give just that."""

from collections.abc import Iterator

import numpy as np

from harness.model.plan import ceil_div
from harness.verify.inputs import Inputs

MAP_SIZE = (8, 48)
LARGEST_STUDIED = 2**28  # multiply-adds


def _untouched(inputs: Inputs, got: np.ndarray) -> np.ndarray:
    """Where C still has the bits that it started with. Poison tells nothing: a kernel that reads it may pass it on."""
    bits = f"u{got.itemsize}"
    return got.view(bits) == inputs.matrix("C").view(bits) if "C" in inputs.storage else np.zeros(got.shape, bool)


def picture(inputs: Inputs, got: np.ndarray, wrong: np.ndarray) -> list[str]:
    """A character for each cell of a coarse grid over C, and then the key."""
    kinds = np.select([~wrong, _untouched(inputs, got), ~np.isfinite(got)], [0, 1, 3], 2)
    steps = [ceil_div(size, most) for size, most in zip(got.shape, MAP_SIZE, strict=True)]
    for axis, step in enumerate(steps):
        kinds = np.maximum.reduceat(kinds, np.arange(0, got.shape[axis], step), axis=axis)
    meanings = (". right", "- not written", "x wrong", "N NaN or Inf")
    key = ", ".join(meanings[kind] for kind in np.unique(kinds))
    return [
        *("".join(meanings[kind][0] for kind in row) for row in kinds),
        f"{key}; each is {steps[0]}x{steps[1]} elements",
    ]


def _mistakes(inputs: Inputs) -> Iterator[tuple[str, np.ndarray]]:
    """Each with the C that it would give."""
    problem = inputs.problem
    m, n, k, alpha, beta = problem.m, problem.n, problem.k, problem.alpha, problem.beta
    a, b = inputs.matrix("A").astype(float), inputs.matrix("B").astype(float)
    c, product = inputs.matrix("C").astype(float) if beta else np.zeros((m, n)), a @ b
    yield "alpha is ignored", product + beta * c
    yield "beta is ignored: C is overwritten", alpha * product
    yield "beta is ignored: the product is added to C", alpha * product + c
    yield "alpha and beta are ignored", product
    if alpha != 1 or beta != 0:
        yield "alpha and beta are swapped", beta * product + alpha * c
    yield "alpha scales the old C too", alpha * (product + beta * c)
    for step in (4, 8, 16, 32, 64, 128, 2):
        if 0 < (depth := k // step * step) < k:
            yield (
                "the tail of K is dropped: the loop must round K up to whole steps",
                alpha * a[:, :depth] @ b[:depth] + beta * c,
            )
    for count in (1, 4, 8, 16, 32, 64):
        if count < k:
            yield f"the last {count} of K's terms are dropped", alpha * a[:, :-count] @ b[:-count] + beta * c
    if problem != problem.packed():
        return
    columns_a, columns_b = a.reshape(k, m).T, b.reshape(n, k).T
    yield (
        "it takes the matrices as column-major; they are row-major",
        alpha * (columns_a @ columns_b).T.reshape(m, n) + beta * c,
    )
    yield "A is read transposed", alpha * columns_a @ b + beta * c
    yield "B is read transposed", alpha * a @ columns_b + beta * c
    yield "C is written transposed", alpha * product.T.reshape(m, n) + beta * c


def likely_cause(inputs: Inputs, got: np.ndarray, wrong: np.ndarray) -> str:
    """Empty if nothing stands out."""
    problem, untouched = inputs.problem, _untouched(inputs, got)
    rows, cols = np.flatnonzero(wrong.any(axis=1)), np.flatnonzero(wrong.any(axis=0))
    if untouched.all():
        return "nothing is written to C"
    if untouched[wrong].all() and wrong.sum() > 1:
        far_side = (rows[0] > 0 and problem.m > problem.n) or (cols[0] > 0 and problem.n > problem.m)
        if far_side and wrong.mean() >= 0.5:
            return "the grid's axes look swapped"
        return "part of C is never written: a bound is off, or the launch does not fit the kernel"
    if np.isnan(got[wrong]).all() and all(np.isfinite(inputs.matrix(name)).all() for name in inputs.storage):
        return "NaN comes from memory outside a buffer, from shared memory that nothing wrote, or from 0/0"
    if wrong.sum() == 1 and wrong.size > 1:
        return "one element alone is wrong: look for a special case, or an index that is off by one"
    if problem.multiply_adds <= LARGEST_STUDIED and wrong.sum() >= 4:
        with np.errstate(all="ignore"):
            for mistake, outcome in _mistakes(inputs):
                if np.allclose(got[wrong], outcome[wrong], 1e-4, 1e-4 * np.abs(outcome).max()):
                    return mistake
    return "C is all zeros: the sum never reaches the store" if not got.any() else ""
