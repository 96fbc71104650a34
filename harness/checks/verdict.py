"""`ladder check`: a verdict on each property of a kernel."""

import itertools
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from threading import Event

from harness.backends import Target
from harness.checks.probe_runs import tile_of
from harness.checks.probes import Probes
from harness.checks.sanitizers import EMULATOR_WATCHES, Watch, in_emulator, lanes, on_gpu, with_lines
from harness.checks.scope import PropertyVerdict, Scope
from harness.checks.value_checks import BY_SIZE, Inquiry, Settled
from harness.errors import KernelError, Unavailable
from harness.kernels.function import FUNCTION_TIMEOUT, Function
from harness.kernels.kernel import Kernel
from harness.kernels.wrapped import Wrapped
from harness.model.problem import Problem, parse_sizes
from harness.model.progress import Progress, silent
from harness.model.properties import PROPERTIES
from harness.model.result import Diagnostic, Result, Status, status_of
from harness.model.settings import RunSettings
from harness.run.jobs import compile_usual
from harness.run.limits import require_feasible
from harness.run.worker import Worker
from harness.toolchain import compute_sanitizer

EVERYTHING = Scope()
GPU_TOOLS = {tool: set(names) for tool, names in compute_sanitizer.TOOLS.items() if tool != "initcheck"}


def _watchers(
    worker: Worker, kernel: Kernel, probes: Probes, settings: RunSettings, scope: Scope
) -> list[Callable[[Event], Watch]]:
    """Both where both can run: only the emulator sees a load that nvcc drops, and only the GPU runs any PTX."""
    wanted, patient = set(EMULATOR_WATCHES) - scope.skip, replace(settings, timeout=None)
    watchers: list[Callable[[Event], Watch]] = []
    if wanted and kernel.path and not isinstance(kernel.planner, Function):
        watchers.append(partial(in_emulator, worker.target.options, kernel, probes.watched(), patient, scope.eager))
    for tool in (tool for tool, names in GPU_TOOLS.items() if worker.device.arch and names & wanted):
        watchers.append(partial(on_gpu, tool, with_lines(worker.target), [(kernel, probes.watched())], patient))
    return watchers


def _with_watches(judged: Mapping[str, PropertyVerdict], watches: Sequence[Watch]) -> dict[str, PropertyVerdict]:
    merged = dict(judged)
    certain = {finding.name for watch in watches for finding, _ in watch.findings if finding.certain}
    failed = certain | {name for name, found in judged.items() if found.state == "fail"}
    explains = {"barriers": {"uninitialised", "edges"}, "beta-zero": {"beta-zero"}}
    for name in (*EMULATOR_WATCHES, "beta-zero"):
        old = judged.get(name, PropertyVerdict("not checked"))
        seen = [
            (watch.tool, finding, probe)
            for watch in watches
            for finding, probe in watch.findings
            if finding.name == name and (finding.certain or explains[name] & failed)
        ]
        able = [watch for watch in watches if name in watch.watches]
        if seen and old.state != "skipped":
            _, finding, probe = seen[0]
            found = finding.as_diagnostic()
            new = PropertyVerdict("fail", "", str(probe or ""), probe.problem.size if probe else "", found.message)
            tools = ", ".join(dict.fromkeys(tool for tool, _, _ in seen))
            merged[name] = replace(
                old if name == "beta-zero" else new, note=tools, file=found.file, line=found.line, cause=found.advice
            )
        elif old.state == "not checked" and name != "beta-zero":
            tools = ", ".join(watch.tool for watch in able if watch.finished and not watch.error)
            why = next((str(watch.error).partition("\n")[0] for watch in able if watch.error), "")
            why = why or ("every launch ends in a fault" if able else "only the emulator sees this")
            merged[name] = (
                PropertyVerdict("pass", tools) if tools else PropertyVerdict("not checked", why if watches else "")
            )
    return merged


def _as_typed(path: Path) -> str:
    with suppress(ValueError):  # on another drive
        return os.path.relpath(path)
    return str(path)


def _command(kernel: Kernel, target: Target, backend: str, settings: RunSettings) -> list[str]:
    planner, options = kernel.planner, target.options
    name = kernel.name if kernel.is_ours or kernel.path is None else _as_typed(kernel.path)
    words = ["ladder", "check", f"{name}:{planner.name}" if isinstance(planner, Function) else name]
    flags: dict[str, object] = {**vars(planner.geometry)} if isinstance(planner, Wrapped) else {}
    steps = kernel.supported.multiple_of[:: 2 if kernel.op == "gemv" else 1]
    flags |= {"multiple_of": ",".join(map(str, steps)) if max(steps) > 1 else None, "ccbin": options.ccbin}
    flags |= {"backend": backend, "device": target.device or None, "timeout": settings.timeout, "seed": settings.seed}
    words += [
        word
        for flag, value in flags.items()
        if value is not None
        for word in (f"--{flag.replace('_', '-')}", str(value))
    ]
    words += [f"-D{macro}={value}" for macro, value in kernel.params.items()]
    return (
        words + [f"-I{_as_typed(folder)}" for folder in options.include_folders] + ["--fast-math"] * options.fast_math
    )


def _summary(judged: Mapping[str, PropertyVerdict]) -> tuple[Status, str]:
    failed = {name: found for name, found in judged.items() if found.state == "fail"}
    if failed:
        explained = any(name in failed for name in EMULATOR_WATCHES) and "hung" not in judged["finishes"].message
        reason = "; ".join(name + f" at {found.size}" * bool(found.size) for name, found in failed.items())
        return "error" if "finishes" in failed and not explained else "fail", f"fails {reason}"
    if unwatched := [name for name in ("bounds", "races") if judged[name].state == "not checked"]:
        return (
            "skipped",
            f"no fault was found, but nothing could check {' or '.join(unwatched)}: {judged[unwatched[0]].note}",
        )
    if not any(found.state in ("pass", "advice") for found in judged.values()):
        return (
            "skipped",
            f"nothing could be checked: {next((j.note for j in judged.values() if j.note), 'it is not claimed')}",
        )
    return "pass", ""


def check(
    worker: Worker, kernel: Kernel, settings: RunSettings, scope: Scope = EVERYTHING, progress: Progress = silent
) -> Result:
    """`settings` gives the seed and the time limit. `details["check"]` holds the properties."""
    device, problem = worker.device, kernel.usual_problem
    command = _command(kernel, worker.target, device.backend, settings)
    if isinstance(kernel.planner, Function):
        settings = replace(settings, timeout=settings.timeout or FUNCTION_TIMEOUT)
    progress(0, 1, f"{kernel.name}: compiling")
    try:
        tile = worker.call(tile_of, kernel)
        probes = Probes(
            kernel.op,
            tile,
            kernel.supported,
            settings.seed,
            bool(device.arch),
            kernel.is_ours or scope.as_rung,
            scope.sizes,
        )
        inquiry, watches = Inquiry(worker, kernel, probes, settings, scope), list[Watch]()
        with lanes() as (pool, cancel), suppress(Settled):
            watchers = _watchers(worker, kernel, probes, settings, scope)
            started = [] if scope.eager else [pool.submit(watcher, cancel) for watcher in watchers]
            inquiry.test_values(lambda what: progress(0, 1, f"{kernel.name}: {what}"))
            progress(0, 1, f"{kernel.name}: memory and barriers")
            watches = [lane.result() for lane in started or [pool.submit(watcher, cancel) for watcher in watchers]]
    except (KernelError, Unavailable) as error:
        return Result.of(kernel, problem, settings, device.name, status_of(error), reason=str(error))

    merged = _with_watches(inquiry.judged, watches)
    judged = {name: merged.get(name, PropertyVerdict("not checked")) for name in PROPERTIES}
    for name, found in judged.items():
        if found.state in ("fail", "advice"):
            narrowed = ["--only", name, *["--size", found.size] * bool(found.size)]
            judged[name] = replace(found, repeat=shlex.join(command + narrowed))
    faults = {name: found for name, found in judged.items() if found.state == "fail"}
    if size := next((found.size for found in faults.values() if found.size), None):
        (problem,) = parse_sizes(size, kernel.op)
    status, reason = _summary(judged)
    limits = kernel.supported.limits(kernel.op) + ["the sizes given"] * bool(scope.sizes)
    whole_tiles_only = [judged[name].state for name in BY_SIZE] == ["pass", "pass", "fail"]
    right_on = ",".join(map(str, probes.whole[:: 2 if kernel.op == "gemv" else 1])) if whole_tiles_only else None
    return Result.of(
        kernel,
        problem,
        settings,
        device.name,
        status,
        reason=reason,
        error_ratio=inquiry.error_ratio,
        diagnostics=tuple(Diagnostic(name, j.message, j.file, j.line, j.cause) for name, j in faults.items()),
        details={
            "check": {
                "seed": settings.seed,
                "only_for": limits,
                "right_on": right_on,
                "properties": {name: asdict(j) for name, j in judged.items()},
            }
        },
    )


def check_all(
    worker: Worker, kernels: Sequence[Kernel], settings: RunSettings, scope: Scope, progress: Progress = silent
) -> list[Result]:
    for kernel, shape in itertools.product(kernels, scope.sizes):
        kernel.require_supported(problem := Problem(*shape, op=kernel.op))
        if not {"large-index", "large-grid"} >= set(PROPERTIES) - scope.skip:
            require_feasible(problem, worker.device, settings)
    progress(0, len(kernels), "compiling")
    compile_usual(worker, kernels)
    results: list[Result] = []
    for kernel in kernels:
        results.append(
            check(worker, kernel, settings, scope, lambda _, __, doing: progress(len(results), len(kernels), doing))
        )
    return results
