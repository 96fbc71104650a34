"""Decides whether an output is right, by the rule in documents/reference/verification.md."""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from harness.model.fault import Fault
from harness.model.problem import Precision
from harness.operations.patch import LIMIT, Patch, finite_magnitudes
from harness.system.threads import in_parallel, row_chunks
from harness.verify.inputs import Inputs
from harness.verify.sampling import is_sampled, judged_places

_thread_pools = functools.cache(ThreadpoolController)


@dataclass(frozen=True)
class Verdict:
    fault: Fault | None = None  # in the output's values
    error_ratio: float | None = None
    error_limit: float | None = None
    max_abs_diff: float | None = None
    norm_error: float | None = None
    sampled: bool = False


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: (verdict.fault is not None, verdict.error_ratio or 0))


class Judge:
    """Judges one member of a batch. It holds the reference, so that many kernels can share that."""

    def __init__(self, inputs: Inputs, is_uniform: bool, seed: int, precision: Precision = "fp32") -> None:
        self.inputs, self.is_uniform, self.seed, self.precision = inputs, is_uniform, seed, precision
        self.problem, self.operation, self.sampled = inputs.problem, inputs.operation, is_sampled(inputs.problem)
        if self.operation.require_meaningful:
            self.operation.require_meaningful(self.problem, inputs.values)

    @functools.cached_property
    def patches(self) -> list[Patch]:
        places = judged_places(self.problem, self.seed)
        with _thread_pools().limit(limits=1, user_api="blas"):  # else each of our threads would queue for all of BLAS's
            return self.operation.reference(self.problem, self.inputs.values, places, self.precision)

    @functools.cached_property
    def limit(self) -> float:
        if not (limit := self.operation.error_limit):
            return LIMIT  # the unit is 0, so any difference is over it
        return limit(self.problem, self.inputs.values, self.patches, self.precision, self.is_uniform, self.seed)

    def ratios(self, got: np.ndarray) -> np.ndarray:
        """Return the error ratio of every element, or 0 where there is no reference."""
        ratios = np.zeros(got.shape)
        for patch in self.patches:
            ratios[patch.rows, patch.cols] = patch.ratios(got)
        return ratios

    def _first_wrong(self, got: np.ndarray, limit: float) -> Fault:
        wrong, count = [], 0
        for patch in self.patches:
            over = patch.ratios(got) > limit
            if over.any():
                wrong.append((*map(int, patch.positions(over.argmax())), patch.expected.flat[over.argmax()]))
                count += int(over.sum())
        row, col, expected = min(wrong)
        compared = sum(patch.expected.size for patch in self.patches)
        of = f"{compared:,} sampled elements" if self.sampled else f"{compared:,} elements"
        return self.inputs.mismatch(got, row, col, expected, f"{count:,} of {of} are wrong")

    @functools.cached_property
    def _magnitude_bound(self) -> Callable[[slice], np.ndarray]:
        assert self.operation.sampling
        return self.operation.sampling.magnitude_bound(self.problem, self.inputs.values)

    def _stray_non_finite(self, got: np.ndarray, rows: slice) -> Fault | None:
        """Find a NaN or Inf, outside the sample too, that the inputs cannot explain."""
        stray = ~np.isfinite(got[rows])
        if stray.any():
            with np.errstate(all="ignore"):
                stray &= self._magnitude_bound(rows) < self.inputs.output.element.largest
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
        if not self.operation.error_limit:
            return Verdict(fault, max_abs_diff=float(difference))
        norm_error = math.sqrt(float(error) / float(size)) if size else None
        return Verdict(fault, float(ratio), limit, float(difference), norm_error, self.sampled)
