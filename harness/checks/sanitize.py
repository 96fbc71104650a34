"""`ladder sanitize`: memory faults, races and divergent barriers, on odd shapes."""

import itertools
from collections.abc import Sequence
from threading import Event

from harness.checks.probe_runs import tile_of
from harness.checks.probes import Probe, Probes
from harness.checks.sanitizers import Watch, in_emulator, lanes, on_gpu
from harness.errors import KernelError, Unavailable
from harness.kernels.kernel import Kernel
from harness.model.problem import Problem
from harness.model.progress import Progress, silent
from harness.model.result import Result, status_of
from harness.model.settings import RunSettings
from harness.run.jobs import compile_usual
from harness.run.limits import require_feasible
from harness.run.worker import Worker
from harness.system.threads import CORES
from harness.toolchain import compute_sanitizer

Job = tuple[Kernel, Sequence[Probe]]


def _state(watch: Watch) -> str:
    if watch.faults:
        return "fail"
    return "clean" if watch.error is None else "stopped" if isinstance(watch.error, KernelError) else "not run"


def _result(job: Job, watches: Sequence[Watch], settings: RunSettings, device: str) -> Result:
    kernel, probes = job
    faults = [fault for watch in watches for fault in watch.faults]
    errors = sorted((w.error for w in watches if w.error), key=lambda error: isinstance(error, Unavailable))
    reasons = [f"{finding}" + (f" [at {probe}]" if probe else "") for finding, probe in faults]
    reasons = reasons or [watch.wrong for watch in watches if watch.wrong][:1]
    details = {"tools": {watch.tool: _state(watch) for watch in watches}, "shapes": [str(probe) for probe in probes]}
    return Result.of(
        kernel,
        next((probe for _, probe in faults if probe), probes[-1]).problem,
        settings,
        device,
        "fail" if reasons else status_of(errors[0]) if errors else "pass",
        reason="\n".join(reasons or map(str, errors[:1])),
        diagnostics=tuple(finding.as_diagnostic() for finding, _ in faults),
        details={"sanitize": details},
    )


def _under_tool(tool: str, worker: Worker, jobs: Sequence[Job], settings: RunSettings, cancel: Event) -> list[Watch]:
    """Starting a tool takes seconds, so the kernels share a process; if that finds anything, each half runs apart."""
    watch = on_gpu(tool, worker.target, jobs, settings, cancel)
    if watch.is_clean or len(jobs) == 1 or (isinstance(watch.error, Unavailable) and "sanitizer" in str(watch.error)):
        return [watch] * len(jobs)
    halves = jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]
    return [watch for half in halves for watch in _under_tool(tool, worker, half, settings, cancel)]


def sanitize(
    worker: Worker,
    kernels: Sequence[Kernel],
    sizes: Sequence[Problem],
    settings: RunSettings,
    progress: Progress = silent,
) -> list[Result]:
    """On an NVIDIA GPU, compute-sanitizer's four tools; anywhere else, the emulator's checker."""
    device, results, jobs = worker.device, dict[int, Result](), dict[int, Job]()
    for size in sizes:
        require_feasible(size, device, settings)
    progress(0, len(kernels), "compiling")
    for kernel, size in itertools.product(kernels, sizes):
        kernel.require_supported(size)
    compile_usual(worker, kernels)
    for number, kernel in enumerate(kernels):
        try:
            shapes = tuple((size.m, size.n, size.k) for size in sizes)
            probes = Probes(
                kernel.op, worker.call(tile_of, kernel), kernel.supported, as_rung=kernel.is_ours, sizes=shapes
            )
            jobs[number] = kernel, probes.watched()
        except (KernelError, Unavailable) as error:
            nothing = Problem(0, 1 if kernel.op == "gemv" else 0, 0, op=kernel.op)
            results[number] = Result.of(kernel, nothing, settings, device.name, status_of(error), reason=str(error))

    watches: Sequence[Sequence[Watch]]
    if device.arch and jobs:
        progress(0, len(kernels), ", ".join(compute_sanitizer.TOOLS))
        with lanes() as (pool, cancel):
            by_tool = pool.map(
                lambda tool: _under_tool(tool, worker, [*jobs.values()], settings, cancel), compute_sanitizer.TOOLS
            )
            watches = list(zip(*by_tool, strict=True))
    else:
        watches = []
        with lanes(CORES) as (pool, cancel):
            for watch in pool.map(
                lambda job: in_emulator(worker.target.options, job[0], job[1], settings, False, cancel), jobs.values()
            ):
                progress(len(watches), len(kernels), [*jobs.values()][len(watches)][0].name)
                watches = [*watches, [watch]]
    for (number, job), seen in zip(jobs.items(), watches, strict=True):
        results[number] = _result(job, seen, settings, device.name)
    return [results[number] for number in range(len(kernels))]
