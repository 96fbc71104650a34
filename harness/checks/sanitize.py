"""`ladder sanitize`: memory faults, races and divergent barriers, on odd shapes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from threading import Event

from harness.checks.probe_runs import tile_of
from harness.checks.probes import Probe, Probes
from harness.checks.sanitizers import SanitizerRun, in_emulator, on_gpu, worker_threads
from harness.checks.scope import require_checkable
from harness.errors import Declined, KernelError, ToolUnavailable, Unavailable
from harness.kernels.kernel import Kernel
from harness.model.details import SanitizeDetails, ToolState
from harness.model.problem import Problem
from harness.model.progress import Progress, silent
from harness.model.result import Diagnostic, Result, Status, status_of
from harness.model.settings import RunSettings
from harness.operations.epilogue import NO_EPILOGUE, EpilogueOptions
from harness.run.jobs import compile_usual
from harness.run.worker import Worker
from harness.system.threads import CORES
from harness.toolchain.compute_sanitizer import TOOLS

Job = tuple[Kernel, Sequence[Probe]]


def _state(run: SanitizerRun) -> ToolState:
    if run.faults:
        return "fail"
    if run.error is None and not run.finished:
        return "not run"
    return "clean" if run.error is None else "stopped" if isinstance(run.error, KernelError) else "not run"


def _result(job: Job, runs: Sequence[SanitizerRun], settings: RunSettings, device: str) -> Result:
    kernel, probes = job
    faults = [fault for run in runs for fault in run.faults]
    errors = sorted((w.error for w in runs if w.error), key=lambda error: isinstance(error, Unavailable))
    if not (errors or faults or any(run.finished for run in runs)):
        errors = [Declined("its launcher takes none of the sizes")]
    reasons = [f"{finding}" + (f" [at {probe}]" if probe else "") for finding, probe in faults]
    reasons = reasons or [str(run.wrong) for run in runs if run.wrong][:1]
    details = SanitizeDetails({run.tool: _state(run) for run in runs}, [str(probe) for probe in probes])
    found = (Diagnostic(fault.breaks, fault.message, *fault.file_and_line, fault.usual_cause) for fault, _ in faults)
    problem = next((probe for _, probe in faults if probe), probes[-1]).problem
    status: Status = "fail" if reasons else status_of(errors[0]) if errors else "pass"
    reason = "\n".join(reasons or map(str, errors[:1]))
    result = kernel.result(problem, settings, device, status, reason=reason, diagnostics=tuple(found))
    return result.with_details(sanitize=details)


def _under_tool(
    tool: str, worker: Worker, jobs: Sequence[Job], settings: RunSettings, cancel: Event
) -> list[SanitizerRun]:
    """Run the jobs in one process, since a tool takes seconds to start. On a finding, run each half apart."""
    run = on_gpu(tool, worker.target, jobs, settings, cancel)
    if run.is_clean or len(jobs) == 1 or isinstance(run.error, ToolUnavailable):
        return [run] * len(jobs)
    halves = jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]
    return [run for half in halves for run in _under_tool(tool, worker, half, settings, cancel)]


def sanitize(
    worker: Worker,
    kernels: Sequence[Kernel],
    sizes: Sequence[Problem],
    settings: RunSettings,
    progress: Progress = silent,
    epilogue: EpilogueOptions = NO_EPILOGUE,
) -> list[Result]:
    """Run compute-sanitizer's four tools on an NVIDIA GPU, and the emulator's checker anywhere else."""
    device, results, jobs = worker.device, dict[int, Result](), dict[int, Job]()
    require_checkable(device, kernels, sizes, epilogue, settings)
    progress(0, len(kernels), "compiling")
    compile_usual(worker, kernels)
    for number, kernel in enumerate(kernels):
        try:
            probes = Probes(kernel.op, worker.call(tile_of, kernel), kernel.supported, as_rung=kernel.is_ours)
            jobs[number] = kernel, replace(probes, sizes=tuple(sizes), epilogue=epilogue).watched()
        except (KernelError, Unavailable) as error:
            results[number] = kernel.failure(Problem.of(kernel.op, (0, 0, 0)), settings, device.name, error)

    runs, listed = list[Sequence[SanitizerRun]](), [*jobs.values()]
    with worker_threads(len(TOOLS) if device.arch else CORES) as (pool, cancel):
        if device.arch and jobs:
            progress(0, len(kernels), ", ".join(TOOLS))
            runs += zip(*pool.map(lambda tool: _under_tool(tool, worker, listed, settings, cancel), TOOLS), strict=True)
        else:
            watch = partial(in_emulator, worker.target.options, settings=settings, eager=False, cancel=cancel)
            for run in pool.map(lambda job: watch(*job), listed):
                progress(len(runs), len(kernels), listed[len(runs)][0].name)
                runs.append([run])
    for (number, job), seen in zip(jobs.items(), runs, strict=True):
        results[number] = _result(job, seen, settings, device.name)
    return [results[number] for number in range(len(kernels))]
