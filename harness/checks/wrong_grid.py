"""Blames the grid of a user's own launch for a wrong C, if another grid makes C right."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from harness.backends.protocol import Backend
from harness.checks.probe_runs import run_probe
from harness.checks.probes import Probe
from harness.errors import KernelError, Misaligned, SourceLine
from harness.kernels.kernel import Kernel
from harness.kernels.planners import Entries, Planner
from harness.model.device import Device
from harness.model.fault import Fault, FaultKind
from harness.model.plan import Pass, Plan, ceil_div
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.run.worker import Worker

MOST_SUSPECTS = 4  # launches of one plan
MOST_EMULATED_WORK = 2**27  # multiply-adds of a run that is made again with each grid


@dataclass(frozen=True)
class _Regridded(Planner):
    planner: Planner
    step: int
    grid: tuple[int, ...]

    def __call__(self, problem: Problem, device: Device, entry: Entries) -> Plan:
        plan = self.planner(problem, device, entry)
        passes = plan.passes
        passes[self.step] = replace(passes[self.step], grid=self.grid)
        return replace(plan, steps=tuple(passes))


def _passes(backend: Backend, kernel: Kernel, problem: Problem) -> list[Pass]:
    """Return the plan's passes, including those with an empty grid."""
    return kernel.planner(problem, backend.device, kernel.entries(problem, backend.load)).passes


def _other_grids(step: Pass, problem: Problem, tile: tuple[int, int]) -> Iterator[tuple[tuple[int, ...], str]]:
    """Yield other grids, each with the mistake that it would mend."""
    (x, y, z), rounded = step.grid3, "a division rounds down: the grid needs a block for a last, partial tile too"
    yield (y, x, z), "the grid's x and y are swapped"
    for rows, cols in (tile, step.entry.block[::-1], step.entry.block):
        down, across = ceil_div(problem.m, rows), ceil_div(problem.n, cols)
        for grid in ((across, down, z), (down, across, z)):
            is_next = all(0 <= new - old <= 1 for new, old in zip(grid, (x, y, z), strict=True))
            yield grid, rounded if is_next and (problem.m % rows or problem.n % cols) else "the grid does not cover C"
    yield (x + 1, y, z), rounded


def _shows_gap(fault: Fault) -> bool:
    """Say whether the wrong element may be one that no block wrote: as it was, zeroed, or copied from scratch."""
    if not (wrong := fault.mismatch):
        return fault.kind is FaultKind.LAUNCH_REFUSED
    return wrong.unwritten or wrong.got == 0 or math.isnan(wrong.got)


def wrong_grid(
    worker: Worker, kernel: Kernel, probe: Probe, fault: Fault, tile: tuple[int, int], settings: RunSettings
) -> tuple[SourceLine | None, str] | None:
    """Return the launch's line and the cause, if another grid makes the probe right.

    More blocks also hide a persistent block's fault on its second tile, so they are tried only where C has a gap.
    """
    if not worker.device.timed and probe.problem.multiply_adds > MOST_EMULATED_WORK:
        return None
    with suppress(KernelError):
        passes = worker.call(_passes, kernel, probe.problem)
        own = [(index, step) for index, step in enumerate(passes) if step.entry.source.is_users]
        for index, step in own[:MOST_SUSPECTS]:
            tried = {step.grid3}
            for grid, mistake in _other_grids(step, probe.problem, tile):
                if grid in tried or 0 in grid or (math.prod(grid) > math.prod(step.grid3) and not _shows_gap(fault)):
                    continue
                tried.add(grid)
                other = replace(kernel, planner=_Regridded(kernel.planner, index, grid))
                try:
                    outcome = worker.call(run_probe, other, probe, settings)
                except Misaligned:  # no grid mends that
                    return None
                except KernelError:
                    continue
                if not (outcome.wrong or outcome.out_of_bounds_write):
                    return step.place, f"{mistake}. It is {step.grid3} here, and with {grid} C is right"
    return None
