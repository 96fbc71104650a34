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
from harness.checks.scope import Judgement, Scope
from harness.checks.value_checks import BY_SIZE, Inquiry, Settled
from harness.errors import KernelError, Unavailable
from harness.kernels.function import FUNCTION_TIMEOUT, Function
from harness.kernels.kernel import Kernel
from harness.kernels.wrapped import Wrapped
from harness.model.problem import Problem, parse_sizes
from harness.model.progress import Progress, silent
from harness.model.properties import PROPERTIES
from harness.model.result import Diagnostic, Result, Status, status_of
from harness.model.settings import Method
from harness.run.jobs import compile_usual
from harness.run.limits import require_feasible
from harness.run.worker import Worker
from harness.toolchain import compute_sanitizer

EVERYTHING = Scope()
GPU_TOOLS = {tool: set(names) for tool, names in compute_sanitizer.TOOLS.items() if tool != "initcheck"}


def _watchers(
    worker: Worker, kernel: Kernel, probes: Probes, method: Method, scope: Scope
) -> list[Callable[[Event], Watch]]:
    """Both where both can run: only the emulator sees a load that nvcc drops, and only the GPU runs any PTX."""
    wanted, patient = set(EMULATOR_WATCHES) - scope.skip, replace(method, timeout=None)
    watchers: list[Callable[[Event], Watch]] = []
    if wanted and kernel.path and not isinstance(kernel.planner, Function):
        watchers.append(partial(in_emulator, worker.target.options, kernel, probes.watched(), patient, scope.eager))
    for tool in (tool for tool, names in GPU_TOOLS.items() if worker.device.arch and names & wanted):
        watchers.append(partial(on_gpu, tool, with_lines(worker.target), [(kernel, probes.watched())], patient))
    return watchers


def _with_watches(judged: Mapping[str, Judgement], watches: Sequence[Watch]) -> dict[str, Judgement]:
    merged = dict(judged)
    certain = {finding.name for watch in watches for finding, _ in watch.findings if finding.certain}
    failed = certain | {name for name, judgement in judged.items() if judgement.state == "fail"}
    explains = {"barriers": {"uninitialised", "edges"}, "beta-zero": {"beta-zero"}}
    for name in (*EMULATOR_WATCHES, "beta-zero"):
        old = judged.get(name, Judgement("not checked"))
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
            new = Judgement("fail", "", str(probe or ""), probe.problem.size if probe else "", found.message)
            tools = ", ".join(dict.fromkeys(tool for tool, _, _ in seen))
            merged[name] = replace(
                old if name == "beta-zero" else new, note=tools, file=found.file, line=found.line, cause=found.advice
            )
        elif old.state == "not checked" and name != "beta-zero":
            tools = ", ".join(watch.tool for watch in able if watch.finished and not watch.error)
            why = next((str(watch.error).partition("\n")[0] for watch in able if watch.error), "")
            why = why or ("every launch ends in a fault" if able else "only the emulator sees this")
            merged[name] = Judgement("pass", tools) if tools else Judgement("not checked", why if watches else "")
    return merged


def _as_typed(path: Path) -> str:
    with suppress(ValueError):  # on another drive
        return os.path.relpath(path)
    return str(path)


def _command(kernel: Kernel, target: Target, backend: str, method: Method) -> list[str]:
    planner, options = kernel.planner, target.options
    name = kernel.name if kernel.is_ours or kernel.path is None else _as_typed(kernel.path)
    words = ["ladder", "check", f"{name}:{planner.name}" if isinstance(planner, Function) else name]
    flags: dict[str, object] = {**vars(planner.geometry)} if isinstance(planner, Wrapped) else {}
    steps = kernel.claim.multiple_of[:: 2 if kernel.op == "gemv" else 1]
    flags |= {"multiple_of": ",".join(map(str, steps)) if max(steps) > 1 else None, "ccbin": options.ccbin}
    flags |= {"backend": backend, "device": target.device or None, "timeout": method.timeout, "seed": method.seed}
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


def _summary(judged: Mapping[str, Judgement]) -> tuple[Status, str]:
    failed = {name: judgement for name, judgement in judged.items() if judgement.state == "fail"}
    if failed:
        explained = any(name in failed for name in EMULATOR_WATCHES) and "hung" not in judged["finishes"].message
        reason = "; ".join(name + f" at {judgement.size}" * bool(judgement.size) for name, judgement in failed.items())
        return "error" if "finishes" in failed and not explained else "fail", f"fails {reason}"
    if unwatched := [name for name in ("bounds", "races") if judged[name].state == "not checked"]:
        return (
            "skipped",
            f"no fault was found, but nothing could check {' or '.join(unwatched)}: {judged[unwatched[0]].note}",
        )
    if not any(judgement.state in ("pass", "advice") for judgement in judged.values()):
        return (
            "skipped",
            f"nothing could be checked: {next((j.note for j in judged.values() if j.note), 'it is not claimed')}",
        )
    return "pass", ""


def check(
    worker: Worker, kernel: Kernel, method: Method, scope: Scope = EVERYTHING, progress: Progress = silent
) -> Result:
    """`method` gives the seed and the time limit. `details["check"]` holds the properties."""
    device, problem = worker.device, kernel.usual_problem
    command = _command(kernel, worker.target, device.backend, method)
    if isinstance(kernel.planner, Function):
        method = replace(method, timeout=method.timeout or FUNCTION_TIMEOUT)
    progress(0, 1, f"{kernel.name}: compiling")
    try:
        tile = worker.call(tile_of, kernel)
        probes = Probes(
            kernel.op, tile, kernel.claim, method.seed, bool(device.arch), kernel.is_ours or scope.as_rung, scope.sizes
        )
        inquiry, watches = Inquiry(worker, kernel, probes, method, scope), list[Watch]()
        with lanes() as (pool, cancel), suppress(Settled):
            watchers = _watchers(worker, kernel, probes, method, scope)
            started = [] if scope.eager else [pool.submit(watcher, cancel) for watcher in watchers]
            inquiry.test_values(lambda what: progress(0, 1, f"{kernel.name}: {what}"))
            progress(0, 1, f"{kernel.name}: memory and barriers")
            watches = [lane.result() for lane in started or [pool.submit(watcher, cancel) for watcher in watchers]]
    except (KernelError, Unavailable) as error:
        return Result.of(kernel, problem, method, device.name, status_of(error), reason=str(error))

    found = _with_watches(inquiry.judged, watches)
    judged = {name: found.get(name, Judgement("not checked")) for name in PROPERTIES}
    for name, judgement in judged.items():
        if judgement.state in ("fail", "advice"):
            narrowed = ["--only", name, *["--size", judgement.size] * bool(judgement.size)]
            judged[name] = replace(judgement, repeat=shlex.join(command + narrowed))
    faults = {name: judgement for name, judgement in judged.items() if judgement.state == "fail"}
    if size := next((judgement.size for judgement in faults.values() if judgement.size), None):
        (problem,) = parse_sizes(size, kernel.op)
    status, reason = _summary(judged)
    limits = kernel.claim.limits(kernel.op) + ["the sizes given"] * bool(scope.sizes)
    whole_tiles_only = [judged[name].state for name in BY_SIZE] == ["pass", "pass", "fail"]
    right_on = ",".join(map(str, probes.whole[:: 2 if kernel.op == "gemv" else 1])) if whole_tiles_only else None
    return Result.of(
        kernel,
        problem,
        method,
        device.name,
        status,
        reason=reason,
        error_ratio=inquiry.error_ratio,
        diagnostics=tuple(Diagnostic(name, j.message, j.file, j.line, j.cause) for name, j in faults.items()),
        details={
            "check": {
                "seed": method.seed,
                "only_for": limits,
                "right_on": right_on,
                "properties": {name: asdict(j) for name, j in judged.items()},
            }
        },
    )


def check_all(
    worker: Worker, kernels: Sequence[Kernel], method: Method, scope: Scope, progress: Progress = silent
) -> list[Result]:
    for kernel, shape in itertools.product(kernels, scope.sizes):
        kernel.require_claimed(problem := Problem(*shape, op=kernel.op))
        if not {"large-index", "large-grid"} >= set(PROPERTIES) - scope.skip:
            require_feasible(problem, worker.device, method)
    progress(0, len(kernels), "compiling")
    compile_usual(worker, kernels)
    results: list[Result] = []
    for kernel in kernels:
        results.append(
            check(worker, kernel, method, scope, lambda _, __, doing: progress(len(results), len(kernels), doing))
        )
    return results
