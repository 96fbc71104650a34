"""`ladder mutate`: tests the checker, by breaking kernels in small ways."""

import functools
import queue
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any

from harness.checks.mutants import Mutant, written, written_arguments
from harness.checks.probe_runs import tile_of
from harness.checks.probes import Probes
from harness.checks.sanitizers import in_emulator, on_gpu, with_lines, worker_threads
from harness.checks.scope import Scope
from harness.checks.verdict import GPU_TOOLS, check
from harness.errors import BadInput, CompileError, Unavailable
from harness.kernels.kernel import Kernel
from harness.model.details import Details, MutantDetails, MutantOutcome
from harness.model.progress import Progress, silent
from harness.model.result import Result
from harness.model.settings import RunSettings
from harness.run.worker import Worker
from harness.system.paths import portable
from harness.system.threads import CORES
from harness.toolchain.nvcc import compile_offline

COMPARED_ON = 90  # the architecture whose machine code shows a mutant harmless, where there is no GPU


def _same_machine_code(worker: Worker, original: Kernel, mutated: Kernel) -> bool:
    with suppress(Unavailable, CompileError):
        options, arch = worker.target.options, worker.device.arch or COMPARED_ON
        first, second = (compile_offline(kernel.source(), options, arch)[0] for kernel in (original, mutated))
        return first.read_bytes() == second.read_bytes()
    return False


def _sanitizers(
    worker: Worker, kernel: Kernel, as_rung: bool, settings: RunSettings, cancel: Event
) -> dict[str, list[str]]:
    """What each finds on its own, for comparison."""
    probes = Probes(kernel.op, worker.call(tile_of, kernel), kernel.supported, as_rung=as_rung).watched()
    sanitizers = [
        functools.partial(on_gpu, tool, with_lines(worker.target), [(kernel, probes)], settings) for tool in GPU_TOOLS
    ]
    sanitizers.append(functools.partial(in_emulator, worker.target.options, kernel, probes, settings, False))
    with worker_threads() as (pool, _):
        runs = list(pool.map(lambda sanitizer: sanitizer(cancel), sanitizers))
    for run in runs:
        if isinstance(run.error, Unavailable):
            raise run.error
    found = {"emulator": runs[-1:], "compute-sanitizer": runs[:-1]}
    return {
        tool: sorted({fault.breaks for run in some for fault, _ in run.findings if fault.is_certain})
        for tool, some in found.items()
    }


def _outcome(
    worker: Worker, original: Kernel, kernel: Kernel, mutant: Mutant, result: Result
) -> tuple[MutantOutcome, str]:
    if result.details.check and (failed := result.details.check.having("fail")):
        return "caught", ", ".join(failed)
    if result.status != "pass":
        return "not a kernel", "it does not compile" if result.status == "error" else result.reason
    if _same_machine_code(worker, original, kernel):
        return "same machine code", ""
    argument = written_arguments().get(mutant.key, "")
    return "argued harmless" if argument else "survived", argument


def _judge_in(
    original: Kernel, worker: Worker, mutant: Mutant, settings: RunSettings, scope: Scope, cancel: Event
) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        kernel = written(original, mutant, Path(folder), worker.target.options)
        result = check(worker, kernel, settings, replace(scope, as_rung=original.is_ours))
        outcome, why = _outcome(worker, original, kernel, mutant, result)
        sanitizers = None
        if (
            worker.device.arch
            and outcome != "not a kernel"
            and not (result.details.check and result.details.check.hangs)
        ):
            sanitizers = _sanitizers(worker, kernel, original.is_ours, settings, cancel)
    change = (portable(mutant.file), mutant.line, mutant.operator, mutant.before.strip(), mutant.after.strip())
    details = Details().adding(mutant=MutantDetails(*change, outcome, why, sanitizers))
    return replace(result, reason=result.reason if outcome == "caught" else "", diagnostics=(), details=details)


def _judge(worker: Worker, mutant: Mutant, settings: RunSettings, scope: Scope, cancel: Event) -> Result:
    """A header's mutant is caught if any kernel that uses it fails, and has the same machine code only if all do."""
    results = []
    for kernel in mutant.kernels:
        results.append(_judge_in(kernel, worker, mutant, settings, scope, cancel))
        if results[-1].status != "pass":
            return results[-1]
    changed = (r for r in results if r.details.mutant and r.details.mutant.outcome != "same machine code")
    return next(changed, results[0])


def _require_passing(worker: Worker, original: Kernel, settings: RunSettings, scope: Scope) -> None:
    """The control: unless the unchanged copy passes, a failing mutant shows nothing."""
    with tempfile.TemporaryDirectory() as folder:
        copy = written(original, None, Path(folder), worker.target.options)
        result = check(worker, copy, settings, replace(scope, as_rung=original.is_ours))
    if result.status != "pass":
        raise (Unavailable if result.status == "skipped" else BadInput)(
            f"{original.name} itself does not pass: {result.reason}"
        )


def mutate(
    worker: Worker, mutants: Sequence[Mutant], settings: RunSettings, scope: Scope, progress: Progress = silent
) -> list[Result]:
    """A result's status is the checker's verdict on that mutant, and `details.mutant` says what it means."""
    scope, originals = (
        replace(scope, eager=True),
        {kernel.name: kernel for mutant in mutants for kernel in mutant.kernels},
    )
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    count, results = min(CORES, 8), list[Result]()

    def borrowing(function: Any, subject: Any, *more: Any) -> Any:
        borrowed = idle.get()
        try:
            return function(borrowed, subject, settings, scope, *more)
        finally:
            idle.put(borrowed)

    with ExitStack() as workers, worker_threads(count) as (pool, cancel):
        for _ in range(count):
            idle.put(workers.enter_context(Worker(worker.target, cancel=cancel)))
        progress(0, len(mutants), "checking the originals")
        controls = [pool.submit(borrowing, _require_passing, original) for original in originals.values()]
        judged = pool.map(lambda mutant: borrowing(_judge, mutant, cancel), mutants)
        for control in controls:
            control.result()
        for result in judged:
            results.append(result)
            progress(len(results), len(mutants), result.kernel)
    return results
