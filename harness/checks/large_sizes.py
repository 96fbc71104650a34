"""Products too large for the host to hold. A and B are zero but for their last rows, so C is too, and is known."""

from contextlib import ExitStack

import numpy as np

from harness.backends.protocol import Backend
from harness.checks.causes import BLANK
from harness.checks.probe_runs import Outcome
from harness.checks.probes import Probe, Probes
from harness.errors import Unavailable
from harness.kernels.kernel import Kernel
from harness.model.plan import LARGEST_GRID
from harness.model.settings import RunSettings
from harness.run.benchmark import launch_once
from harness.run.limits import USABLE_SHARE

SIDE = 46400  # its square passes 2^31
LAST_ROWS = 3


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
    plan = kernel.plan(problem, backend.device, backend.load)
    sizes = {name: 4 * layout.span for name, layout in problem.layouts.items()} | dict(plan.scratch)
    if sum(sizes.values()) > USABLE_SHARE * backend.device.memory_bytes:
        raise Unavailable(f"needs {sum(sizes.values()) / 2**30:.0f} GiB")
    rows, depth = min(LAST_ROWS, problem.m), min(LAST_ROWS, problem.k)
    a, b = (rng.integers(1, 4, shape).astype(np.float32) for shape in ((rows, problem.k), (depth, problem.n)))
    first, last = np.empty((1, problem.n), np.float32), np.empty((rows, problem.n), np.float32)
    with ExitStack() as allocations:
        buffers = {name: allocations.enter_context(backend.allocate(size + -size % 4)) for name, size in sizes.items()}
        buffers["C"].fill(BLANK)
        for name, tail in (("A", a), ("B", b)):
            buffers[name].fill(0)
            buffers[name].slice(sizes[name] - tail.nbytes, tail.nbytes).write(tail)
        launch_once(backend, plan, buffers, settings.time_limit(problem, backend.device))
        buffers["C"].slice(0, first.nbytes).read(first)
        buffers["C"].slice(sizes["C"] - last.nbytes, last.nbytes).read(last)
    ends = [
        (problem.m - rows, last, a[:, problem.k - depth :] @ b),
        *[(0, first, np.zeros(first.shape))] * (problem.m > rows),
    ]
    for top, got, expected in ends:
        for row, col in np.argwhere(got != expected)[:1]:
            return Outcome(f"C[{top + row}, {col}] is {got[row, col]:g}, and should be {expected[row, col]:g}")
    return Outcome()
