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
from harness.checks.sanitizers import in_emulator, lanes, on_gpu, with_lines
from harness.checks.scope import Scope, judgements
from harness.checks.verdict import GPU_TOOLS, check
from harness.errors import BadInput, CompileError, Unavailable
from harness.kernels.kernel import Kernel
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
    watchers = [
        functools.partial(on_gpu, tool, with_lines(worker.target), [(kernel, probes)], settings) for tool in GPU_TOOLS
    ]
    watchers.append(functools.partial(in_emulator, worker.target.options, kernel, probes, settings, False))
    with lanes() as (pool, _):
        watches = list(pool.map(lambda watcher: watcher(cancel), watchers))
    for watch in watches:
        if isinstance(watch.error, Unavailable):
            raise watch.error
    found = {"emulator": watches[-1:], "compute-sanitizer": watches[:-1]}
    return {
        tool: sorted({f.name for watch in some for f, _ in watch.findings if f.certain}) for tool, some in found.items()
    }


def _judge_in(
    original: Kernel, worker: Worker, mutant: Mutant, settings: RunSettings, scope: Scope, cancel: Event
) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        kernel = written(original, mutant, Path(folder), worker.target.options)
        result = check(worker, kernel, settings, replace(scope, as_rung=original.is_ours))
        failed = {name: found for name, found in judgements(result).items() if found.state == "fail"}
        if failed:
            outcome, why = "caught", ", ".join(failed)
        elif result.status != "pass":
            outcome, why = "not a kernel", "it does not compile" if result.status == "error" else result.reason
        elif _same_machine_code(worker, original, kernel):
            outcome, why = "same machine code", ""
        else:
            why = written_arguments().get(mutant.key, "")
            outcome = "argued harmless" if why else "survived"
        about: dict[str, Any] = {"file": portable(mutant.file), "line": mutant.line, "operator": mutant.operator}
        about |= {"before": mutant.before.strip(), "after": mutant.after.strip(), "outcome": outcome, "why": why}
        if worker.device.arch and outcome != "not a kernel" and not any("hung" in j.message for j in failed.values()):
            about["sanitizers"] = _sanitizers(worker, kernel, original.is_ours, settings, cancel)
    return replace(result, reason=result.reason if failed else "", diagnostics=(), details={"mutant": about})


def _judge(worker: Worker, mutant: Mutant, settings: RunSettings, scope: Scope, cancel: Event) -> Result:
    """A header's mutant is caught if any kernel that uses it fails, and has the same machine code only if all do."""
    results = []
    for kernel in mutant.kernels:
        results.append(_judge_in(kernel, worker, mutant, settings, scope, cancel))
        if results[-1].status != "pass":
            return results[-1]
    return next((r for r in results if r.details["mutant"]["outcome"] != "same machine code"), results[0])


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
    """A result's status is the checker's verdict on that mutant, and `details["mutant"]` says what it means."""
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

    with ExitStack() as workers, lanes(count) as (pool, cancel):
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
