"""Compares a variant's C with the reference and with the original's C, on the same inputs."""

import numpy as np

from harness.backends.protocol import Backend
from harness.kernels.kernel import Kernel
from harness.model.details import Likeness
from harness.model.dtypes import ELEMENT_TYPES
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.operations.patch import finite_magnitudes
from harness.run.benchmark import product_of
from harness.verify.distributions import distribution
from harness.verify.inputs import Inputs, random_inputs
from harness.verify.judge import Judge

# Kinds of data, each with the property of `ladder check` that it belongs to.
KINDS = {"uniform": "precision", "positive": "range", "large": "range", "tiny": "range", "non-finite": "non-finite"}


def kinds_for(problem: Problem) -> list[str]:
    is_narrow = ELEMENT_TYPES[problem.dtype].has_narrow_range
    return [kind for kind in KINDS if not (is_narrow and distribution(kind).past_float16)]


def _inputs(problem: Problem, settings: RunSettings) -> Inputs:
    inputs = random_inputs(problem, distribution(settings.data), settings.seed)
    a, b = map(inputs.matrix, inputs.operation.factors)
    if settings.data == "tiny" and problem.beta:  # or beta * C would hide the products
        inputs.matrix(inputs.operation.output)[:] = 0
    if settings.data == "non-finite":  # 0 * Inf is NaN, so a kernel may not skip a zero
        a[1, 1], b[1, 1 % problem.n] = 0, np.inf
        a[2, 2], b[2, 2 % problem.n] = np.inf, 0
    return inputs.with_blank_output()


def output_of(backend: Backend, kernel: Kernel, problem: Problem, settings: RunSettings) -> np.ndarray:
    return product_of(backend, kernel, _inputs(problem, settings), settings)


def likeness(got: np.ndarray, original: np.ndarray, problem: Problem, settings: RunSettings) -> Likeness:
    judge = Judge(_inputs(problem, settings), settings.data == "uniform", settings.seed, settings.precision)
    verdict, unit = judge(got), np.full(got.shape, np.inf)
    for patch in judge.patches:
        unit[patch.rows, patch.cols] = patch.unit
    same = (got == original) | (np.isnan(got) & np.isnan(original))
    with np.errstate(all="ignore"):
        differences = np.abs(got.astype(float) - original)
        ratios = np.where(same | np.isinf(unit), 0, np.nan_to_num(differences / unit, nan=np.inf, posinf=np.inf))
    faults = [f"against the reference, {verdict.fault}"] if verdict.fault else []
    if ratios.max() > 2 * judge.limit:
        row, col = np.unravel_index(ratios.argmax(), ratios.shape)
        faults.append(f"C[{row}, {col}] is {got[row, col]:.9g}, and the original's is {original[row, col]:.9g}")
    return Likeness(
        settings.data,
        verdict.error_ratio,
        verdict.error_limit,
        float(ratios.max()),
        float(finite_magnitudes(differences).max()),
        bool(same.all()),
        int(np.isnan(original).sum()),
        int((np.isnan(got) != np.isnan(original)).sum()),
        "; ".join(faults),
    )
