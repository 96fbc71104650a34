"""The reference where results must match to the bit: integers, and every semiring but plus-times."""

import numpy as np

from harness.errors import BadInput
from harness.model.problem import Problem
from harness.verify.inputs import Inputs


def _widened(values: np.ndarray, problem: Problem) -> np.ndarray:
    """In the accumulator's type; but integers become float64, which holds them exactly and has a true infinity."""
    algebra = problem.algebra
    if algebra.is_integer:
        return np.where(values == algebra.identity, algebra.operations.identity, values.astype(np.float64))
    return np.ascontiguousarray(values, problem.accumulator.dtype)


def require_meaningful(inputs: Inputs) -> None:
    """Refuses values on which C, NumPy and OpenCL need not agree."""
    problem, algebra = inputs.problem, inputs.problem.algebra
    for name in () if algebra.is_plus_times else inputs.storage:
        if not (np.isfinite(matrix := inputs.matrix(name)) | (matrix == algebra.identity)).all():
            raise BadInput(f"{name.lower()} holds a NaN, or an infinity that has no meaning in {algebra.semiring}")
    if not algebra.is_integer:
        return
    a, b, *c = (
        np.abs(np.nan_to_num(_widened(inputs.matrix(name), problem), posinf=0, neginf=0)) for name in inputs.storage
    )
    if algebra.is_plus_times:
        largest = max(1, abs(problem.alpha)) * (a @ b.max(axis=1, initial=0)).max(initial=0)
        largest += abs(problem.beta) * np.max(c, initial=0)
    else:
        largest = algebra.operations.numpy_multiply(a.max(initial=0), b.max(initial=0))
    if largest >= problem.accumulator.largest:
        raise BadInput(f"this product may overflow {algebra.dtype}: use float64, or smaller values")


def exact_product(inputs: Inputs, rows: slice, cols: slice) -> np.ndarray:
    """Part of C, as the float64 values of C's own type."""
    problem, algebra, operations = inputs.problem, inputs.problem.algebra, inputs.problem.algebra.operations
    a, b = _widened(inputs.matrix("A")[rows], problem), _widened(inputs.matrix("B")[:, cols], problem)
    with np.errstate(all="ignore"):
        if algebra.is_plus_times:
            total = problem.alpha * (a @ b)
        else:
            total = np.full((len(a), b.shape[1]), operations.identity, a.dtype)
            for k in range(problem.k):
                operations.numpy_add(total, operations.numpy_multiply(a[:, k, None], b[k]), out=total)
        if problem.beta:
            operations.numpy_add(total, problem.beta * _widened(inputs.matrix("C")[rows, cols], problem), out=total)
        if algebra.is_integer:
            total = np.where(np.isinf(total), algebra.identity, total)
        return total.astype(problem.c_element.dtype).astype(np.float64)
