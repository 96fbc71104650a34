"""What a worker does for a profile: count in the emulator, or launch once under ncu."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace

from harness.backends.emulator.counter import Counter
from harness.backends.protocol import Backend
from harness.errors import BadInput, LadderError, Unavailable
from harness.kernels.kernel import Kernel
from harness.model.device import Device
from harness.model.plan import Plan
from harness.model.problem import Problem
from harness.model.profile import Profile
from harness.model.settings import RunSettings
from harness.model.source import CompilerOptions
from harness.run.worker import time_limit
from harness.run.workspace import workspace
from harness.system.threads import in_parallel
from harness.toolchain.ncu.tool import counted
from harness.verify.case import case_for

PROCESSORS = 132  # without a GPU, plans are made for an H100
ACCESSES = 2**24  # in the sampled blocks of one kernel: about half a second
LARGEST_COUNTED, LARGEST_COUNTED_DEPTH = 2**39, 2**20  # multiply-adds; K, since a sampled block runs all of it
REPLAYS = 2000  # launches that ncu's passes over one kernel may take as long as

Job = tuple[Kernel, Problem]

_counter = functools.cache(Counter)


def _modelled(counter: Counter, card: Device | None = None) -> Device:
    """The emulator, with the SMs and the shared memory that plans are to be made for."""
    if card is None:
        return replace(counter.device, processors=PROCESSORS)
    return replace(counter.device, processors=card.processors, shared_bytes=card.shared_bytes)


def require_countable(problem: Problem) -> None:
    if problem.multiply_adds > LARGEST_COUNTED or problem.k > LARGEST_COUNTED_DEPTH:
        raise BadInput(
            f"{problem} is too large for the emulator to count: its limits are the work of 8192 cubed, "
            f"and a K of {LARGEST_COUNTED_DEPTH:,}"
        )


def compile_for_counts(
    backend: Backend, counted_jobs: Sequence[Job], plain_jobs: Sequence[Job], options: CompilerOptions
) -> None:
    """Both builds at once, on every core. A failure is left for the kernel's own run to report."""

    def plan(job: tuple[Kernel, Problem, Device, Backend]) -> None:
        kernel, problem, device, builder = job
        with contextlib.suppress(LadderError):
            kernel.plan(problem, device, builder.load)

    counter = _counter(options)
    modelled = _modelled(counter)
    jobs: list[tuple[Kernel, Problem, Device, Backend]] = [(*job, modelled, counter) for job in counted_jobs]
    jobs += [(*job, backend.device, backend) for job in plain_jobs]
    in_parallel(plan, sorted(jobs, key=lambda job: -(job[0].place or 0)))  # the top rungs take longest


def count_in_emulator(
    _: Backend,
    kernel: Kernel,
    problem: Problem,
    settings: RunSettings,
    options: CompilerOptions,
    accesses: int = ACCESSES,
    card: Device | None = None,
) -> Profile:
    counter = _counter(options)
    modelled = _modelled(counter, card)
    plan = kernel.plan(problem, modelled, counter.load)
    steps = plan.passes
    if not steps:
        raise Unavailable("launches no kernel that can be counted")
    inputs = case_for(problem, settings).inputs
    with workspace(counter, inputs, plan, settings) as space:
        (buffers,), passes = space.launches, []
        for step in steps:
            for name in plan.scratch:  # what a sample of the pass before has left there would mislead this one
                buffers[name].fill(0)
            with time_limit(settings.timeout or 20 + problem.k / 200):
                passes.append(counter.count(step, buffers, accesses // len(steps)))
    return Profile("emulator", modelled.processors, tuple(passes))


def plan_of(backend: Backend, kernel: Kernel, problem: Problem) -> Plan:
    return kernel.plan(problem, backend.device, backend.load)


def launch_under_ncu(backend: Backend, kernel: Kernel, problem: Problem, settings: RunSettings, ms: float) -> None:
    """`ms` is what a launch takes without ncu."""
    plan = plan_of(backend, kernel, problem)
    inputs = case_for(problem, settings).inputs
    with workspace(backend, inputs, plan, settings) as space:
        backend.launch(plan, space.launches[0])  # a library's first call also launches what sets it up
        space.restore("C")
        backend.finish()
        with time_limit(120 * len(plan.steps) + REPLAYS * ms / 1e3), counted():
            backend.launch(plan, space.launches[0])
            backend.finish()
