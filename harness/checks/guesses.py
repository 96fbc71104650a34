"""Runs that only test a guess about a kernel. What goes wrong in them is no part of its verdict."""

import itertools
from collections.abc import Iterable
from contextlib import suppress

from harness.checks.probe_runs import run_probe
from harness.checks.probes import DEPTH, Probe, Probes
from harness.errors import KernelError, Unavailable
from harness.kernels.kernel import Kernel
from harness.model.settings import RunSettings
from harness.run.worker import Worker


def is_right(worker: Worker, kernel: Kernel, probes: Iterable[Probe], settings: RunSettings) -> bool:
    with suppress(KernelError, Unavailable):
        outcomes = (worker.call(run_probe, kernel, probe.exact, settings) for probe in probes)
        return not any(outcome.wrong or outcome.out_of_bounds_write for outcome in outcomes)
    return False


def least_depth(
    worker: Worker, kernel: Kernel, probes: Probes, tile: tuple[int, int], settings: RunSettings
) -> int | None:
    """Find the smallest step along K with which one such tile is right."""

    def takes(depth: int) -> bool:
        return is_right(worker, kernel, probes.make([(*tile, depth), (*tile, 3 * depth)]), settings)

    # From the largest down, since a step that is too small may crash it, and each crash costs a new process.
    depths = (tile[0],) if kernel.supported.square else (DEPTH, 32, 16, 8, 4, 2, 1)
    return min(itertools.takewhile(takes, depths), default=None)
