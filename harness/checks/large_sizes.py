"""Products too large for the host to hold. A and B are zero but for their last rows, so C is too, and is known."""

import bisect
from dataclasses import replace
from functools import partial

import numpy as np

from harness.backends.protocol import Backend
from harness.checks.probe_runs import Outcome
from harness.checks.probes import Probe
from harness.errors import Declined, LaunchError, Unavailable
from harness.kernels.kernel import Kernel
from harness.model.fault import Fault, FaultKind, Mismatch
from harness.model.settings import RunSettings
from harness.operations.epilogue import NO_EPILOGUE
from harness.run.benchmark import launch_once
from harness.run.buffers import bare_buffers, download, slots_for
from harness.run.limits import USABLE_SHARE

LAST_ROWS = 3
LONGEST_PLANNED = 2**25


def run_large(backend: Backend, kernel: Kernel, probe: Probe, settings: RunSettings) -> Outcome:
    problem, rng = probe.problem, np.random.default_rng(settings.seed)
    if problem != NO_EPILOGUE.added_to(problem.member().packed()):
        raise Unavailable("it is only tested on one plain product of row-major matrices")
    factors, output = kernel.operation.factors, kernel.operation.output
    plan = kernel.plan(problem, backend.device, backend.load)
    slots = slots_for(problem, plan)
    if (needed := sum(slot.nbytes for slot in slots)) > USABLE_SHARE * backend.device.memory_bytes:
        raise Unavailable(f"needs {needed / 2**30:.0f} GiB")
    rows, depth, dtype = min(LAST_ROWS, problem.m), min(LAST_ROWS, problem.k), problem.c_element.dtype
    a, b = (rng.integers(1, 4, shape).astype(problem.dtype) for shape in ((rows, problem.k), (depth, problem.n)))
    last_rows = (a[:, problem.k - depth :].astype(float) @ b.astype(float)).astype(dtype)
    expected = {0: np.zeros((1, problem.n), dtype), problem.m - rows: last_rows}
    with bare_buffers(backend, slots) as buffers:
        for name, tail in zip(factors, (a, b), strict=True):
            buffers[name].fill(0)
            buffers[name].slice(buffers[name].nbytes - tail.nbytes, tail.nbytes).write(tail)
        buffers[output].fill(0)
        launch_once(backend, plan, buffers, settings.time_limit(problem, backend.device))
        for top, right in expected.items():
            got = download(buffers[output].slice(top * right[0].nbytes, right.nbytes), dtype).reshape(right.shape)
            for row, col in np.argwhere(got != right)[:1].tolist():
                mismatch = Mismatch(output, top + row, col, float(got[row, col]), float(right[row, col]))
                return Outcome(Fault(FaultKind.WRONG_VALUE, mismatch))
    return Outcome()


def grid_limit(backend: Backend, kernel: Kernel) -> tuple[str, int] | None:
    """Find the size, and its value, past which the grid has too many blocks. No kernel runs."""
    least = kernel.usual_problem

    def is_refused(name: str, size: int) -> bool:
        try:
            kernel.plan(kernel.supported.nearest(replace(least, **{name: size})), backend.device, backend.load)  # type: ignore[arg-type]
        except LaunchError:
            return True
        except Declined:
            pass
        return False

    for name in kernel.operation.axes.removesuffix("k"):
        if is_refused(name, LONGEST_PLANNED) and not is_refused(name, least.m):
            first_refused = bisect.bisect(range(LONGEST_PLANNED), False, least.m, key=partial(is_refused, name))
            return name.upper(), first_refused - 1
    return None
