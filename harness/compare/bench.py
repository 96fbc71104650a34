"""`ladder bench`: every kernel on every problem, beside cuBLAS."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from harness.backends import Target
from harness.errors import KernelError, Unavailable
from harness.kernels.catalog import BASELINE, CPU_ROWS, CUBLAS
from harness.kernels.kernel import Kernel
from harness.model.device import Device
from harness.model.problem import Problem
from harness.model.progress import Progress, silent
from harness.model.result import Result
from harness.model.settings import RunSettings
from harness.profile.emulated import compile_both, with_counts
from harness.run.ceilings import measure_ceilings
from harness.run.jobs import benchmark, compile_ahead
from harness.run.limits import require_feasible
from harness.run.worker import Worker

MANY_PROBLEMS = 6  # from here on, one table holds them all


def has_baseline(device: Device, problem: Problem) -> bool:
    return BASELINE in device.routines and problem.algebra.is_ordinary


def beside_baseline(results: list[Result]) -> list[Result]:
    """Adds each one's speed as a share of cuBLAS's, and moves cuBLAS to the end."""
    baseline = next((result.median_ms for result in results if result.kernel == BASELINE), None)
    shared = [replace(r, vs_cublas=baseline / r.median_ms) if baseline and r.median_ms else r for r in results]
    return sorted(shared, key=lambda result: result.kernel == BASELINE)


def bench(
    worker: Worker,
    kernels: Sequence[Kernel],
    problems: Sequence[Problem],
    all_settings: Sequence[RunSettings],
    cpu: bool = False,
    progress: Progress = silent,
) -> list[Result]:
    """In the emulator, which has no times to show, a few problems get counts instead."""
    counts = not worker.device.timed and len(problems) < MANY_PROBLEMS and not any(s.streams for s in all_settings)
    runs = list(itertools.product(problems, all_settings))
    for problem, settings in runs:
        require_feasible(problem, worker.device, settings)
    if all(has_baseline(worker.device, problem) for problem in problems):
        # First, before another kernel has heated the card.
        kernels = [CUBLAS, *(kernel for kernel in kernels if kernel.name != BASELINE)]

    results: list[Result] = []
    with Worker(Target("host")) as host:
        jobs = [(host, kernel) for kernel in CPU_ROWS if cpu] + [(worker, kernel) for kernel in kernels]
        total = len(runs) * len(jobs)
        progress(0, total, "compiling")
        if counts:
            pairs = [(kernel, problem) for problem in problems for kernel in kernels]
            compile_both(worker, pairs, pairs)
        else:
            compile_ahead(worker, kernels, problems)
        for problem, settings in runs:
            group: list[Result] = []
            for runner, kernel in jobs:
                progress(len(results) + len(group), total, f"{kernel.name} at {problem}")
                result = benchmark(runner, kernel, problem, replace(settings, reps=1) if runner is host else settings)
                counted = counts and runner is worker
                group.append(with_counts(worker, result, kernel, problem, settings) if counted else result)
            results += beside_baseline(group)
    return results


def ceilings_for(worker: Worker, settings: RunSettings) -> dict[str, float]:
    """Empty where they cannot be measured, or would say nothing about the run."""
    if settings.streams or worker.target.options.mode == "debug":
        return {}
    try:
        return worker.call(measure_ceilings, settings.hold)
    except (KernelError, Unavailable):
        return {}
