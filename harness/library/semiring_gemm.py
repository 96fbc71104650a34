"""`harness.semiring_gemm`: a portable kernel, run on the caller's NumPy arrays."""

import functools
import threading

import numpy as np

from harness.backends import Target
from harness.errors import BadInput
from harness.kernels.catalog import rungs
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.run.benchmark import product_of
from harness.run.limits import require_feasible
from harness.run.worker import Worker
from harness.verify.algebra_case import require_meaningful
from harness.verify.inputs import Inputs

_ONCE = RunSettings(verify=False, time=False)
_ONE_CALL_AT_A_TIME = threading.Lock()


@functools.cache
def _worker(target: Target) -> Worker:
    """It ends with this process."""
    return Worker(target)


def _problem(a: np.ndarray, b: np.ndarray, semiring: str) -> Problem:
    for name, matrix in (("a", a), ("b", b)):
        if not isinstance(matrix, np.ndarray) or np.ma.isMaskedArray(matrix) or matrix.ndim != 2:
            raise BadInput(f"{name} must be a NumPy array with two dimensions and no mask")
    if a.dtype.name != b.dtype.name:
        raise BadInput(f"a is {a.dtype.name} and b is {b.dtype.name}: they must be of one type")
    if a.shape[1] != b.shape[0]:
        raise BadInput(f"a has the shape {a.shape} and b has {b.shape}: their inner sizes differ")
    return Problem(a.shape[0], b.shape[1], a.shape[1], dtype=a.dtype.name, semiring=semiring)


def semiring_gemm(
    a: np.ndarray, b: np.ndarray, semiring: str, *, kernel: str = "k4", backend: str = "auto", device: int = 0
) -> np.ndarray:
    """Returns the product of two float32, float64 or int32 matrices under a semiring, such as "min-plus".

    `kernel` is one of the portable ones. `backend` and `device` are as on the command line.
    """
    problem, portable = _problem(a, b, semiring), {each.name: each for each in rungs("portable")}
    if kernel not in portable:
        raise BadInput(f"no portable kernel is named {kernel!r}; there are {', '.join(portable)}")
    if not isinstance(device, int) or device < 0:
        raise BadInput(f"device must be a number from 0 up, not {device!r}")
    with _ONE_CALL_AT_A_TIME:
        worker = _worker(Target(backend, device))
        require_feasible(problem, worker.device, _ONCE)
        inputs = Inputs.of(problem, a, b)
        require_meaningful(inputs)
        return worker.call(product_of, portable[kernel], inputs, _ONCE)
