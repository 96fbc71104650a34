"""Whether a C is right, by the rule in documents/reference/verification.md."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from harness.model.fault import Fault
from harness.model.problem import Precision
from harness.system.threads import chunks, in_parallel, row_chunks
from harness.verify.exact import require_meaningful
from harness.verify.inputs import Inputs
from harness.verify.reference import Patch, error_ratios, finite_magnitudes, is_sampled, reference, sums_type

LIMIT = 16.0
SEQUENTIAL_MARGIN = 4
SEQUENTIAL_MULTIPLY_ADDS = 2**28  # spent, at most, on finding the limit for one set of inputs


@dataclass(frozen=True)
class Verdict:
    fault: Fault | None = None  # in C's values
    error_ratio: float | None = None
    error_limit: float | None = None
    max_abs_diff: float | None = None
    norm_error: float | None = None
    sampled: bool = False


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: (verdict.fault is not None, verdict.error_ratio or 0))


class Judge:
    """For one product, in any type and semiring. It holds the reference, so that many kernels can share that."""

    def __init__(self, inputs: Inputs, signed_uniform: bool, seed: int, precision: Precision = "fp32") -> None:
        self.inputs, self.signed_uniform, self.seed, self.precision = inputs, signed_uniform, seed, precision
        self.sampled = is_sampled(inputs.problem)
        require_meaningful(inputs)

    @functools.cached_property
    def patches(self) -> list[Patch]:
        return reference(self.inputs, self.seed, self.precision)

    def _places(self, patch: Patch) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of C for each line of a patch."""
        rows, cols = (np.arange(x.start, x.stop) if isinstance(x, slice) else x for x in (patch.rows, patch.cols))
        return rows, cols

    def ratios(self, got: np.ndarray) -> np.ndarray:
        """The error ratio of every element; 0 where there is no reference."""
        ratios = np.zeros(got.shape)
        for patch in self.patches:
            ratios[patch.rows, patch.cols] = patch.ratios(got)
        return ratios

    def _sequential_score(self, patch: Patch, picked: np.ndarray) -> float:
        """What a plain loop over k scores in the accumulator's type, on some elements of a patch."""
        problem, inputs, dtype = self.inputs.problem, self.inputs, sums_type(self.inputs.problem, self.precision).dtype
        (rows, cols), (i, j) = self._places(patch), np.unravel_index(picked, patch.expected.shape)
        with np.errstate(all="ignore"):
            sums = np.zeros(len(i), dtype)
            if problem.alpha and problem.k:
                products = inputs.matrix("A")[rows[i]].astype(dtype) * inputs.matrix("B").T[cols[j]].astype(dtype)
                sums = dtype.type(problem.alpha) * np.cumsum(products, axis=1)[:, -1]
            if problem.beta:
                sums += dtype.type(problem.beta) * inputs.matrix("C")[rows[i], cols[j]].astype(dtype)
        ratios = error_ratios(sums, patch.expected[i, j], patch.unit[i, j])
        return float(ratios[np.isfinite(ratios)].max(initial=0))

    @functools.cached_property
    def limit(self) -> float:
        return max(self._limit_for_rounding(), self._limit_for_truncation())

    def _limit_for_truncation(self) -> float:
        """Tensor cores, which multiply 16-bit operands, truncate each sum: up to a unit for every eight terms. With
        random signs the sum stays small, and so does what it loses."""
        problem = self.inputs.problem
        if problem.operands["A"].element.itemsize != 2 or self.precision != "fp32" or problem.algebra.is_exact:
            return 0.0
        return math.sqrt(problem.k) / 4 if self.signed_uniform else problem.k / 8

    def _limit_for_rounding(self) -> float:
        """On a large problem the loop is scored on a sample, which can only lower the limit."""
        if self.signed_uniform or self.inputs.problem.algebra.is_exact:
            return LIMIT
        if self.inputs.problem.accumulator.name == "float64":
            return max(LIMIT, self.inputs.problem.k + 2.0)  # the reference rounds too
        k, rng = max(self.inputs.problem.k, 1), np.random.default_rng(self.seed)
        share = max(1, SEQUENTIAL_MULTIPLY_ADDS // k // max(len(self.patches), 1))
        samples = [(patch, rng.permutation(patch.expected.size)[:share]) for patch in self.patches]
        tasks = [(patch, picked[part]) for patch, picked in samples for part in chunks(len(picked), 2**20 // k)]
        scores = in_parallel(lambda task: self._sequential_score(*task), tasks)
        return max(LIMIT, SEQUENTIAL_MARGIN * max(scores, default=0))

    def _first_wrong(self, got: np.ndarray, limit: float) -> Fault:
        wrong, count = [], 0
        for patch in self.patches:
            over = patch.ratios(got) > limit
            if over.any():
                (rows, cols), (i, j) = self._places(patch), np.unravel_index(over.argmax(), over.shape)
                wrong.append((rows[i], cols[j], patch.expected[i, j]))
                count += int(over.sum())
        row, col, expected = min(wrong)
        compared = sum(patch.expected.size for patch in self.patches)
        of = f"{compared:,} sampled elements" if self.sampled else f"{compared:,} elements"
        return self.inputs.mismatch(got, row, col, expected, f"{count:,} of {of} are wrong")

    @functools.cached_property
    def _line_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Their outer product bounds sum|a||b|, and is not finite where a row of A or a column of B is not."""
        a, b = self.inputs.matrix("A"), self.inputs.matrix("B")
        return np.abs(a).sum(axis=1, dtype=np.float64), np.abs(b).max(axis=0, initial=0).astype(np.float64)

    def _stray_non_finite(self, got: np.ndarray, rows: slice) -> Fault | None:
        """A NaN or Inf, outside the sample too, that the inputs cannot explain."""
        stray = ~np.isfinite(got[rows])
        if not stray.any():
            return None
        problem = self.inputs.problem
        with np.errstate(all="ignore"):
            bound = np.zeros(stray.shape)
            if problem.alpha:
                bound += max(1, abs(problem.alpha)) * np.outer(self._line_bounds[0][rows], self._line_bounds[1])
            if problem.beta:
                bound += abs(problem.beta) * np.abs(self.inputs.matrix("C")[rows], dtype=np.float64)
            stray &= bound < problem.c_element.largest
        if not stray.any():
            return None
        i, col = np.unravel_index(stray.argmax(), stray.shape)
        return self.inputs.mismatch(got, rows.start + int(i), int(col), None)

    def __call__(self, got: np.ndarray) -> Verdict:
        def measure(patch: Patch) -> tuple[float, float, float, float]:
            values, counted = got[patch.rows, patch.cols], np.isfinite(patch.unit)
            with np.errstate(all="ignore"):
                differences = finite_magnitudes(values - patch.expected) * counted
                squares = (differences**2).sum(), ((finite_magnitudes(patch.expected) * counted) ** 2).sum()
            return patch.ratios(got).max(), differences.max(), *squares

        measures = np.array([(0, 0, 0, 0), *in_parallel(measure, self.patches)], float)
        (ratio, difference), (error, size) = measures[:, :2].max(axis=0), measures[:, 2:].sum(axis=0)
        limit = LIMIT if ratio <= LIMIT else self.limit
        fault = self._first_wrong(got, limit) if ratio > limit else None
        if self.sampled and not fault:
            strays = in_parallel(functools.partial(self._stray_non_finite, got), row_chunks(got))
            fault = next(filter(None, strays), None)
        if self.inputs.problem.algebra.is_exact:
            return Verdict(fault, max_abs_diff=float(difference))
        norm_error = math.sqrt(float(error) / float(size)) if size else None
        return Verdict(fault, float(ratio), limit, float(difference), norm_error, self.sampled)
