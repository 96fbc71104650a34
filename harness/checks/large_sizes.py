"""Products too large for the host to hold. A and B are zero but for their last rows, so C is too, and is known."""

import bisect
from dataclasses import replace
from functools import partial

import numpy as np

from harness.backends.protocol import Backend
from harness.checks.probe_runs import Outcome
from harness.checks.probes import Probe, Probes
from harness.errors import Declined, LaunchError, Unavailable
from harness.kernels.kernel import Kernel
from harness.model.fault import Fault, FaultKind, Mismatch
from harness.model.plan import LARGEST_GRID
from harness.model.settings import RunSettings
from harness.run.benchmark import launch_once
from harness.run.buffers import bare_buffers, download, slots_for
from harness.run.limits import USABLE_SHARE

SIDE = 46400  # its square passes 2^31
LAST_ROWS = 3
LONGEST_PLANNED = 2**25


def past_int_range(probes: Probes) -> list[Probe]:
    """C, A and B in turn."""
    shapes = [(SIDE, SIDE, 8), (SIDE, 8, SIDE), (8, SIDE, SIDE)]
    return (
        [] if probes.supported.square else probes.make(shapes[1:2] if probes.op == "gemv" else shapes, data="integer")
    )


def past_grid_limit(probes: Probes) -> list[Probe]:
    return (
        []
        if probes.supported.square
        else probes.make([((LARGEST_GRID[1] + 1) * probes.tile[0] + 1, 8, 8)], data="integer")
    )


def run_large(backend: Backend, kernel: Kernel, probe: Probe, settings: RunSettings) -> Outcome:
    problem, rng = probe.problem, np.random.default_rng(settings.seed)
    if problem != problem.packed():
        raise Unavailable("it is only tested on row-major matrices")
    plan = kernel.plan(problem, backend.device, backend.load)
    slots = slots_for(problem, plan)
    if (needed := sum(slot.nbytes for slot in slots)) > USABLE_SHARE * backend.device.memory_bytes:
        raise Unavailable(f"needs {needed / 2**30:.0f} GiB")
    rows, depth, dtype = min(LAST_ROWS, problem.m), min(LAST_ROWS, problem.k), problem.c_element.dtype
    a, b = (rng.integers(1, 4, shape).astype(problem.dtype) for shape in ((rows, problem.k), (depth, problem.n)))
    expected = {0: np.zeros((1, problem.n), dtype)} | {
        problem.m - rows: (a[:, problem.k - depth :].astype(float) @ b.astype(float)).astype(dtype)
    }
    with bare_buffers(backend, slots) as buffers:
        for buffer, tail in ((buffers["A"], a), (buffers["B"], b)):
            buffer.fill(0)
            buffer.slice(buffer.nbytes - tail.nbytes, tail.nbytes).write(tail)
        buffers["C"].fill(0)
        launch_once(backend, plan, buffers, settings.time_limit(problem, backend.device))
        for top, right in expected.items():
            got = download(buffers["C"].slice(top * right[0].nbytes, right.nbytes), dtype).reshape(right.shape)
            for row, col in np.argwhere(got != right)[:1].tolist():
                return Outcome(
                    Fault(FaultKind.WRONG_VALUE, Mismatch(top + row, col, float(got[row, col]), float(right[row, col])))
                )
    return Outcome()


def grid_limit(backend: Backend, kernel: Kernel) -> tuple[str, int] | None:
    """The size, and its largest value, past which the grid has too many blocks. No kernel runs."""
    least = kernel.usual_problem

    def is_refused(name: str, size: int) -> bool:
        try:
            kernel.plan(kernel.supported.nearest(replace(least, **{name: size})), backend.device, backend.load)  # type: ignore[arg-type]
        except LaunchError:
            return True
        except Declined:
            pass
        return False

    for name in "mn" if kernel.op == "gemm" else "m":
        if is_refused(name, LONGEST_PLANNED) and not is_refused(name, least.m):
            return name.upper(), bisect.bisect(
                range(LONGEST_PLANNED), False, least.m, key=partial(is_refused, name)
            ) - 1
    return None
