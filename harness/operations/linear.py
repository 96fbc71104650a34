"""What can be known of a large floating-point product without computing it."""

from collections.abc import Callable

import numpy as np

from harness.model.problem import Problem
from harness.operations.operation import Sampling, Values
from harness.operations.rounded import addends
from harness.system.threads import in_parallel, row_chunks

UNPAIRED = 8  # or one more. Then |2 * sum - c + bias| is at most 168, and bfloat16 holds every integer up to 256


def times(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    def part(rows: slice) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.einsum("ij,j->i", matrix[rows], vector, dtype=np.float64)

    return np.concatenate(in_parallel(part, row_chunks(matrix)) or [np.zeros(0)])


def _times_vector(problem: Problem, values: Values, vector: np.ndarray) -> np.ndarray:
    scaled = (("C", problem.beta), ("bias", problem.bias))
    added = sum(scale * times(values[name], vector) for name, scale in scaled if scale)
    return problem.alpha * times(values["A"], times(values["B"], vector)) + added


def _magnitude_bound(problem: Problem, values: Values) -> Callable[[slice], np.ndarray]:
    """Bound sum|a||b| by an outer product, which is not finite where a row of A or a column of B is not."""
    with np.errstate(all="ignore"):
        of_rows = max(1, abs(problem.alpha)) * np.abs(values["A"]).sum(axis=1, dtype=np.float64)
        of_columns = np.abs(values["B"]).max(axis=0, initial=0).astype(np.float64)

    def bound(rows: slice) -> np.ndarray:
        added = map(np.abs, addends(problem, values, rows, slice(None)))
        return sum(added, np.outer(of_rows[rows], of_columns) if problem.alpha else np.zeros(1))

    return bound


def _cancel_terms(problem: Problem, values: Values, seed: int) -> None:
    """Give all but a few terms a partner, anywhere along K, that cancels them."""
    order = np.random.default_rng(seed).permutation(problem.k)[UNPAIRED:]
    first, second = order[: len(order) // 2 * 2].reshape(2, -1)
    values["A"][:, second], values["B"][second] = values["A"][:, first], -values["B"][first]


SAMPLING = Sampling(_times_vector, _magnitude_bound, _cancel_terms)
