"""`ladder mutate`: tests the checker, by breaking kernels in small ways."""

import functools
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from threading import Event, get_ident
from typing import Any

from harness.checks.mutants import Mutant, written, written_arguments
from harness.checks.probe_runs import tile_of
from harness.checks.probes import Probes
from harness.checks.sanitizers import worker_threads
from harness.checks.scope import Scope
from harness.checks.verdict import check, sanitizers_for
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
    """Return what each sanitizer finds on its own, for comparison."""
    probes = Probes(kernel.op, worker.call(tile_of, kernel), kernel.supported, as_rung=as_rung)
    sanitizers = sanitizers_for(worker, kernel, probes, settings, Scope())
    with worker_threads() as (pool, _):
        runs = list(pool.map(lambda sanitizer: sanitizer(cancel), sanitizers))
    for run in runs:
        if isinstance(run.error, Unavailable):
            raise run.error
    found = {"emulator": runs[:1], "compute-sanitizer": runs[1:]}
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
        hangs = result.details.check and result.details.check.hangs
        if worker.device.arch and outcome != "not a kernel" and not hangs:
            sanitizers = _sanitizers(worker, kernel, original.is_ours, settings, cancel)
    change = (portable(mutant.file), mutant.line, mutant.operator, mutant.before.strip(), mutant.after.strip())
    details = Details().adding(mutant=MutantDetails(*change, outcome, why, sanitizers))
    return replace(result, reason=result.reason if outcome == "caught" else "", diagnostics=(), details=details)


def _judge(worker: Worker, mutant: Mutant, settings: RunSettings, scope: Scope, cancel: Event) -> Result:
    """Judge a mutant. A header's is caught if any of its kernels fails, and has the same code only if all do."""
    results = []
    for kernel in mutant.kernels:
        results.append(_judge_in(kernel, worker, mutant, settings, scope, cancel))
        if results[-1].status != "pass":
            return results[-1]
    changed = (r for r in results if r.details.mutant and r.details.mutant.outcome != "same machine code")
    return next(changed, results[0])


def _require_passing(worker: Worker, original: Kernel, settings: RunSettings, scope: Scope) -> None:
    """Check the unchanged copy, since a failing mutant shows nothing unless that passes."""
    with tempfile.TemporaryDirectory() as folder:
        copy = written(original, None, Path(folder), worker.target.options)
        result = check(worker, copy, settings, replace(scope, as_rung=original.is_ours))
    if result.status != "pass":
        error = Unavailable if result.status == "skipped" else BadInput
        raise error(f"{original.name} itself does not pass: {result.reason}")


def mutate(
    worker: Worker, mutants: Sequence[Mutant], settings: RunSettings, scope: Scope, progress: Progress = silent
) -> list[Result]:
    """Check each mutant. A result's status is the checker's verdict, and `details.mutant` says what it means."""
    scope = replace(scope, eager=True)
    originals = {kernel.name: kernel for mutant in mutants for kernel in mutant.kernels}
    results = list[Result]()
    with ExitStack() as workers, worker_threads(min(CORES, 8)) as (pool, cancel):
        worker_of = functools.cache(lambda thread: workers.enter_context(Worker(worker.target, cancel=cancel)))

        def on_own_worker(function: Any, subject: Kernel | Mutant, *more: Event) -> Any:
            return function(worker_of(get_ident()), subject, settings, scope, *more)

        progress(0, len(mutants), "checking the originals")
        controls = [pool.submit(on_own_worker, _require_passing, original) for original in originals.values()]
        judged = pool.map(lambda mutant: on_own_worker(_judge, mutant, cancel), mutants)
        for control in controls:
            control.result()
        for result in judged:
            results.append(result)
            progress(len(results), len(mutants), result.kernel)
    return results
