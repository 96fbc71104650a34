"""run_benchmark: the one path by which any kernel is run, timed and verified."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from harness.backends.protocol import Backend, Buffers
from harness.kernels.function import FUNCTION_TIMEOUT, Function
from harness.kernels.kernel import Kernel
from harness.model.plan import Plan
from harness.model.problem import Problem
from harness.model.result import Result
from harness.model.settings import RunSettings
from harness.run import timing
from harness.run.limits import USABLE_SHARE, device_bytes
from harness.run.worker import time_limit
from harness.run.workspace import Workspace, gap_fault, workspace
from harness.verify.case import Case, case_for
from harness.verify.inputs import POISON, Inputs
from harness.verify.judge import Verdict


def launch_once(backend: Backend, plan: Plan, buffers: Buffers, seconds: float) -> None:
    with time_limit(seconds):
        backend.finish()
        backend.launch(plan, buffers)
        backend.finish()


def product_of(backend: Backend, kernel: Kernel, inputs: Inputs, settings: RunSettings) -> np.ndarray:
    """The C of one launch, neither timed nor judged."""
    problem = inputs.problem
    plan = kernel.plan(problem, backend.device, backend.load)
    with workspace(backend, inputs, plan, settings, launches=1) as space:
        launch_once(backend, plan, space.launches[0], settings.time_limit(problem, backend.device))
        return problem.c.view(next(space.distinct_outputs())).copy()


def _launch_on_decoys(backend: Backend, plan: Plan, space: Workspace, seconds: float) -> None:
    """Every set of buffers first holds another A, so that an answer which is kept from call to call is wrong."""
    for buffers in space.launches:
        with backend.allocate(buffers["A"].nbytes) as true_a, time_limit(seconds):
            true_a.copy_from(buffers["A"])
            buffers["A"].fill(0)
            backend.finish()
            backend.launch(plan, buffers)
            backend.finish()
            buffers["A"].copy_from(true_a)
            backend.finish()
    space.reset_outputs()


def _launch_count(backend: Backend, plan: Plan, inputs: Inputs, settings: RunSettings) -> int:
    """As many as fit half the memory, each with its own buffers."""
    problem, room = inputs.problem, USABLE_SHARE * backend.device.memory_bytes
    counts = range(timing.LAUNCHES, 1, -1)
    return next((count for count in counts if device_bytes(problem, plan, settings, count) <= room / 2), 1)


def _time(backend: Backend, plan: Plan, space: Workspace, problem: Problem, settings: RunSettings) -> dict[str, Any]:
    """Leaves in C what the last timed replay wrote."""
    seconds = settings.time_limit(problem, backend.device)
    backend.settle()
    with backend.record(plan, space.launches[:1]) as replay, time_limit(seconds):
        one_launch_ms = replay()
    space.keep_launches(timing.launches_for(one_launch_ms, settings.brief))
    launches = len(space.launches)

    with backend.record(plan, space.launches) as replay:

        def per_launch() -> float:
            with time_limit(seconds):
                return replay() / launches

        def trial() -> float:
            space.reset_outputs()
            if not settings.warm:
                backend.flush_cache()
            return per_launch()

        if one_launch_ms * launches < 10:  # the first replay also uploads the graph, which a short trial would show
            trial()
        measured = timing.measure(trial, settings.reps, settings.brief)
        conditions = backend.conditions()
        held_ms = timing.held(per_launch, settings.hold) if settings.hold else None
        if held_ms:
            conditions["held"] = backend.conditions()
            trial()
    held = timing.gflops(problem, held_ms) if held_ms else None
    return {**measured.fields(problem), "launches": launches, "held_gflops": held, "conditions": conditions}


def _judge(space: Workspace, problem: Problem, judge: Callable[[np.ndarray], Verdict]) -> Verdict:
    """The worst verdict over the launches."""
    verdicts = []
    for storage in space.distinct_outputs():
        verdict = judge(problem.c.view(storage))
        verdicts.append(replace(verdict, fault=gap_fault(problem, storage) or verdict.fault))
        if verdicts[-1].fault:
            break
    worst = max(verdicts, key=lambda verdict: (bool(verdict.fault), verdict.error_ratio or 0))
    return replace(worst, fault=space.trespass() or worst.fault)


def _projection_fault(backend: Backend, kernel: Kernel, case: Case, settings: RunSettings) -> str:
    inputs = case.projection.inputs
    plan = kernel.plan(inputs.problem, backend.device, backend.load)
    with workspace(backend, inputs, plan, settings, launches=1) as space:
        launch_once(backend, plan, space.launches[0], settings.time_limit(inputs.problem, backend.device))
        return _judge(space, inputs.problem, lambda got: Verdict(case.projection.fault(got))).fault


def run_benchmark(
    backend: Backend,
    kernel: Kernel,
    problem: Problem,
    settings: RunSettings,
    case: Case | None = None,
    blank: int = POISON,
) -> Result:
    """Allocates, copies, warms up, times and verifies. `case` replaces the inputs that `settings` describes, and
    `blank` is the word that C holds before the first launch if beta is 0.

    Raises KernelError or Unavailable where there is nothing to judge; runs.benchmark makes those results too.
    """
    plan = kernel.plan(problem, backend.device, backend.load)
    if is_function := isinstance(kernel.planner, Function):
        settings = replace(settings, timeout=settings.timeout or FUNCTION_TIMEOUT)
    case = case or case_for(problem, settings.data, settings.inputs, settings.seed)
    inputs = case.inputs.without("A", "B") if problem.alpha == 0 and kernel.is_ours else case.inputs
    timed = settings.time and backend.device.timed and bool(plan.steps)

    with workspace(
        backend, inputs, plan, settings, _launch_count(backend, plan, inputs, settings) if timed else 1
    ) as space:
        if blank != POISON and not problem.beta:
            space.launches[0]["C"].fill(blank)
        if timed and is_function:
            _launch_on_decoys(backend, plan, space, settings.time_limit(problem, backend.device))
        launch_once(backend, plan, space.launches[0], settings.time_limit(problem, backend.device))
        speed = _time(backend, plan, space, problem, settings) if timed else {}
        verdict = _judge(space, problem, case.judge) if settings.verify else Verdict()
    if verdict.sampled and not verdict.fault:
        verdict = replace(verdict, fault=_projection_fault(backend, kernel, case, settings))
    if not (kernel.is_ours or problem.beta) and blank == POISON and re.search(r"is (nan|never written)", verdict.fault):
        verdict = replace(
            verdict, fault=f"{verdict.fault} (with beta 0, C starts as NaN: `ladder check` tells if it is read)"
        )

    result = verdict.as_result(kernel, problem, settings, backend.device.name, speed)
    return replace(result, scratch_bytes=plan.scratch_bytes)
