"""Whether a C is right, by the rule in documents/reference/verification.md."""

import functools
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from harness.kernels.kernel import Kernel
from harness.model.problem import LARGEST_FLOAT32, Problem
from harness.model.result import Result
from harness.model.settings import RunSettings
from harness.system.threads import chunks, in_parallel, row_chunks
from harness.verify.inputs import POISON, Inputs
from harness.verify.reference import Patch, error_ratios, finite_magnitudes, is_sampled, reference

LIMIT = 16.0
SEQUENTIAL_MARGIN = 4
SEQUENTIAL_MULTIPLY_ADDS = 2**28  # spent, at most, on finding the limit for one set of inputs


@dataclass(frozen=True)
class Verdict:
    fault: str = ""  # empty if C is right
    error_ratio: float | None = None
    error_limit: float | None = None
    max_abs_diff: float | None = None
    norm_error: float | None = None
    sampled: bool = False

    def as_result(
        self, kernel: Kernel, problem: Problem, settings: RunSettings, device: str, speed: Mapping[str, Any]
    ) -> Result:
        """A kernel that is wrong gets no speed. A library's reduced precision is there to compare, and keeps it."""
        errors = {name: value for name, value in asdict(self).items() if name != "fault"}
        if kernel.path is None and kernel.tensor_cores and (self.error_limit or 0) < (self.error_ratio or 0):
            reason = f"for comparison only: it is not FP32, and misses the error limit of {self.error_limit:.3g}"
            return Result.of(kernel, problem, settings, device, "unverified", reason=reason, **errors, **speed)
        if self.fault:
            return Result.of(kernel, problem, settings, device, "fail", reason=self.fault, **errors)
        return Result.of(
            kernel, problem, settings, device, "pass" if settings.verify else "unverified", **errors, **speed
        )


def describe(value: Any) -> str:
    return "never written" if value.view(np.uint32) == POISON else f"{value:.9g}"


class Judge:
    """Holds the reference for one set of inputs, so that many kernels can share it."""

    def __init__(self, inputs: Inputs, signed_uniform: bool, seed: int) -> None:
        self.inputs, self.signed_uniform, self.seed = inputs, signed_uniform, seed
        self.sampled = is_sampled(inputs)

    @functools.cached_property
    def patches(self) -> list[Patch]:
        return reference(self.inputs, self.seed)

    def _places(self, patch: Patch) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of C for each line of a patch."""
        rows, cols = (np.arange(x.start, x.stop) if isinstance(x, slice) else x for x in (patch.rows, patch.cols))
        return rows, cols

    def ratios(self, got: np.ndarray) -> np.ndarray:
        """The error ratio of every element; 0 where there is no reference."""
        ratios = np.zeros(got.shape)
        for patch in self.patches:
            ratios[patch.rows, patch.cols] = error_ratios(got[patch.rows, patch.cols], patch.expected, patch.unit)
        return ratios

    def _sequential_score(self, patch: Patch, picked: np.ndarray) -> float:
        """What a plain FP32 loop over k scores, on some elements of a patch."""
        problem, inputs = self.inputs.problem, self.inputs
        (rows, cols), (i, j) = self._places(patch), np.unravel_index(picked, patch.expected.shape)
        with np.errstate(all="ignore"):
            sums = np.zeros(len(i), np.float32)
            if problem.alpha and problem.k:
                products = inputs.matrix("A")[rows[i]] * inputs.matrix("B").T[cols[j]]
                sums = np.float32(problem.alpha) * np.cumsum(products, axis=1)[:, -1]
            if problem.beta:
                sums += np.float32(problem.beta) * inputs.matrix("C")[rows[i], cols[j]]
        ratios = error_ratios(sums, patch.expected[i, j], patch.unit[i, j])
        return float(ratios[np.isfinite(ratios)].max(initial=0))

    @functools.cached_property
    def limit(self) -> float:
        """On a large problem the loop is scored on a sample, which can only lower the limit."""
        if self.signed_uniform:
            return LIMIT
        k, rng = max(self.inputs.problem.k, 1), np.random.default_rng(self.seed)
        share = max(1, SEQUENTIAL_MULTIPLY_ADDS // k // max(len(self.patches), 1))
        samples = [(patch, rng.permutation(patch.expected.size)[:share]) for patch in self.patches]
        tasks = [(patch, picked[part]) for patch, picked in samples for part in chunks(len(picked), 2**20 // k)]
        scores = in_parallel(lambda task: self._sequential_score(*task), tasks)
        return max(LIMIT, SEQUENTIAL_MARGIN * max(scores, default=0))

    def _first_wrong(self, got: np.ndarray, limit: float) -> str:
        wrong, count = [], 0
        for patch in self.patches:
            over = error_ratios(got[patch.rows, patch.cols], patch.expected, patch.unit) > limit
            if over.any():
                (rows, cols), (i, j) = self._places(patch), np.unravel_index(over.argmax(), over.shape)
                wrong.append((rows[i], cols[j], patch.expected[i, j]))
                count += int(over.sum())
        row, col, expected = min(wrong)
        of = f"{sum(patch.expected.size for patch in self.patches):,} {'sampled ' * self.sampled}elements"
        return (
            f"{count:,} of {of} are wrong; C[{row}, {col}] is {describe(got[row, col])}, and should be {expected:.9g}"
        )

    @functools.cached_property
    def _line_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Their outer product bounds sum|a||b|, and is not finite where a row of A or a column of B is not."""
        a, b = self.inputs.matrix("A"), self.inputs.matrix("B")
        return np.abs(a).sum(axis=1, dtype=np.float64), np.abs(b).max(axis=0, initial=0).astype(np.float64)

    def _stray_non_finite(self, got: np.ndarray, rows: slice) -> str:
        """A NaN or Inf, outside the sample too, that the inputs cannot explain."""
        stray = ~np.isfinite(got[rows])
        if not stray.any():
            return ""
        problem = self.inputs.problem
        with np.errstate(all="ignore"):
            bound = np.zeros(stray.shape)
            if problem.alpha:
                bound += max(1, abs(problem.alpha)) * np.outer(self._line_bounds[0][rows], self._line_bounds[1])
            if problem.beta:
                bound += abs(problem.beta) * np.abs(self.inputs.matrix("C")[rows])
            stray &= bound < LARGEST_FLOAT32
        if not stray.any():
            return ""
        i, col = np.unravel_index(stray.argmax(), stray.shape)
        return f"C[{rows.start + i}, {col}] is {describe(got[rows][i, col])}, and should be finite"

    def __call__(self, got: np.ndarray) -> Verdict:
        def measure(patch: Patch) -> tuple[float, float, float, float]:
            values, counted = got[patch.rows, patch.cols], np.isfinite(patch.unit)
            with np.errstate(all="ignore"):
                differences = finite_magnitudes(values - patch.expected) * counted
            squares = (differences**2).sum(), ((finite_magnitudes(patch.expected) * counted) ** 2).sum()
            return error_ratios(values, patch.expected, patch.unit).max(), differences.max(), *squares

        measures = np.array([(0, 0, 0, 0), *in_parallel(measure, self.patches)], float)
        (ratio, difference), (error, size) = measures[:, :2].max(axis=0), measures[:, 2:].sum(axis=0)
        limit = LIMIT if ratio <= LIMIT else self.limit
        fault = self._first_wrong(got, limit) if ratio > limit else ""
        if self.sampled and not fault:
            strays = in_parallel(functools.partial(self._stray_non_finite, got), row_chunks(got))
            fault = next(filter(None, strays), "")
        norm_error = float(np.sqrt(error / size)) if size else None
        return Verdict(fault, float(ratio), limit, float(difference), norm_error, self.sampled)
