"""A part of the reference answer, and how far a kernel's values are from it."""

from dataclasses import dataclass

import numpy as np

from harness.model.dtypes import ElementType

LIMIT = 16.0  # the error ratio that is always allowed
SIDE = 512  # of a patch, unless the problem is thin
PIECE = SIDE * SIDE  # elements of an input that are widened at a time, so that they stay in the cache

Lines = slice | np.ndarray
Place = tuple[Lines, Lines]  # rows and columns of the output; at most one of the two is an array


@dataclass(frozen=True)
class Patch:
    rows: Lines
    cols: Lines
    expected: np.ndarray
    unit: np.ndarray  # the error that scores a ratio of 1: 0 where the bits must match, infinite where it is exempt
    rounded_to: ElementType | None = None  # the output's type, where that is narrower than the accumulator's
    earlier_roundings: np.ndarray | float = 0.0  # the most that rounding intermediate values to that type may lose

    def ratios(self, got: np.ndarray) -> np.ndarray:
        """Return the error ratios of this patch, given the whole output. Rounding to the output's type is free."""
        values, narrow, lost = got[self.rows, self.cols], self.rounded_to, self.earlier_roundings
        if narrow is None:
            return error_ratios(values, self.expected, self.unit)
        # Rounding takes infinity for the value that follows the largest.
        top = narrow.largest + narrow.spacing(np.array(narrow.largest))
        values, expected = (np.clip(x, -top, top) for x in (values.astype(np.float64), self.expected))
        return error_ratios(values, expected, self.unit, lost + narrow.spacing(np.abs(expected) + lost) / 2)

    def positions(self, flat: np.ndarray | np.integer) -> tuple[np.ndarray, np.ndarray]:
        """Return the output's row and column for flat indices into this patch."""
        rows, cols = (np.arange(x.start, x.stop) if isinstance(x, slice) else x for x in (self.rows, self.cols))
        i, j = np.unravel_index(flat, self.expected.shape)
        return rows[i], cols[j]


def error_ratios(got: np.ndarray, expected: np.ndarray, unit: np.ndarray, free: np.ndarray | None = None) -> np.ndarray:
    """Return each error in units. A non-finite value scores 0 if it matches by class and sign, and else infinity."""
    with np.errstate(all="ignore"):
        errors = np.abs(got - expected)
        ratios: np.ndarray = (errors if free is None else np.maximum(errors - free, 0)) / unit
    odd = ~np.isfinite(ratios)
    if odd.any():
        matches = (got == expected) | (np.isnan(got) & np.isnan(expected)) | np.isinf(unit)
        ratios[odd] = np.where(matches[odd], 0, np.inf)
    return ratios


def finite_magnitudes(values: np.ndarray) -> np.ndarray:
    """Return absolute values in float64, with 0 for NaN and Inf."""
    magnitudes: np.ndarray = np.abs(values, dtype=np.float64)
    if not np.isfinite(magnitudes.max(initial=0)):
        magnitudes[~np.isfinite(magnitudes)] = 0
    return magnitudes
