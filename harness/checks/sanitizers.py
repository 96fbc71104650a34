"""Runs probes under a sanitizer: the emulator's checker, or one of compute-sanitizer's tools."""

import functools
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event

import numpy as np

from harness.backends import Target
from harness.backends.emulator.checker import CheckedEmulator
from harness.backends.protocol import Backend
from harness.checks.causes import BLANK
from harness.checks.probe_runs import inputs_for, run_probe
from harness.checks.probes import Probe
from harness.errors import Crash, KernelError, LadderError, Unavailable
from harness.kernels.kernel import Kernel
from harness.model.fault import Finding
from harness.model.settings import RunSettings
from harness.model.source import CompilerOptions
from harness.run.benchmark import launch_once
from harness.run.worker import Worker
from harness.toolchain import compute_sanitizer
from harness.verify.inputs import POISON
from harness.verify.judge import Judge

EMULATOR = "emulator"
EMULATOR_WATCHES = ("inputs", "bounds", "alignment", "races", "uninitialised", "barriers")


@dataclass
class Watch:
    """What one tool saw of one kernel."""

    tool: str
    findings: list[tuple[Finding, Probe | None]] = field(default_factory=list)
    wrong: str = ""  # the first wrong result
    error: LadderError | None = None  # a failure that no finding explains
    finished: int = 0  # launches that ran to their end

    @property
    def watches(self) -> tuple[str, ...]:
        return EMULATOR_WATCHES if self.tool == EMULATOR else compute_sanitizer.TOOLS[self.tool]

    @property
    def faults(self) -> list[tuple[Finding, Probe | None]]:
        """A finding that is no fault by itself counts once something else is wrong."""
        guilty = self.wrong or any(finding.certain for finding, _ in self.findings)
        return self.findings if guilty else []

    @property
    def is_clean(self) -> bool:
        return not (self.faults or self.wrong or self.error)


@contextmanager
def lanes(count: int = 4) -> Iterator[tuple[ThreadPoolExecutor, Event]]:
    """Threads that each drive a worker, and the event that ends those workers when the block is left."""
    pool, cancel = ThreadPoolExecutor(count), Event()
    try:
        yield pool, cancel
    finally:
        cancel.set()
        pool.shutdown(cancel_futures=True)


def _seconds(settings: RunSettings, probe: Probe) -> float:
    """A watched launch is hundreds of times slower."""
    return settings.timeout or 60 + probe.problem.multiply_adds / 1e6


@functools.cache
def _checked_emulator(options: CompilerOptions) -> CheckedEmulator:
    return CheckedEmulator(options, POISON)


def _emulate(
    _: Backend, options: CompilerOptions, kernel: Kernel, probe: Probe, settings: RunSettings
) -> tuple[list[Finding], str | None]:
    """The findings, and what is wrong with C; None if a finding ended the launch."""
    emulator = _checked_emulator(options)
    emulator.findings.clear()
    try:
        wrong: str | None = run_probe(
            emulator, kernel, probe, replace(settings, timeout=_seconds(settings, probe))
        ).wrong
    except Crash as crash:
        if "misaligned" in str(crash):  # a twin has refused an address
            emulator.findings["alignment", True] = Finding("alignment", str(crash).removeprefix("crashed: "))
        if not any(certain for _, certain in emulator.findings):
            raise
        wrong = None
    return list(emulator.findings.values()), wrong


def in_emulator(
    options: CompilerOptions, kernel: Kernel, probes: Sequence[Probe], settings: RunSettings, eager: bool, cancel: Event
) -> Watch:
    """If `eager`, it stops at the first fault."""
    watch = Watch(EMULATOR)
    with Worker(Target("emulator", options=options), cancel=cancel) as worker:
        for probe in probes:
            try:
                findings, wrong = worker.call(_emulate, options, kernel, probe, settings)
            except (KernelError, Unavailable) as error:
                watch.error = error
                break
            seen = {(finding.name, finding.certain) for finding, _ in watch.findings}
            watch.findings += [(finding, probe) for finding in findings if (finding.name, finding.certain) not in seen]
            watch.wrong = watch.wrong or (f"at {probe}: {wrong}" if wrong else "")
            watch.finished += wrong is not None
            if eager and not watch.is_clean:
                break
    return watch


def _launch_apart(backend: Backend, kernel: Kernel, probe: Probe, settings: RunSettings) -> str:
    """Each buffer is an allocation of its own, set only if it may be read: the tools know nothing finer."""
    problem, inputs = probe.problem, inputs_for(probe, settings.seed)
    plan = kernel.plan(problem, backend.device, backend.load)
    shifts = dict.fromkeys(plan.scratch, 0) | dict.fromkeys(problem.layouts, 4 * probe.misalign)
    sizes = {name: 4 * layout.span for name, layout in problem.layouts.items()} | dict(plan.scratch)
    got = np.empty(problem.c.span, np.float32)
    with ExitStack() as allocations:
        buffers = {
            name: allocations.enter_context(backend.allocate(size + shifts[name])).slice(shifts[name], size)
            for name, size in sizes.items()
        }
        if "C" not in probe.poison:
            buffers["C"].fill(BLANK)
        for name, array in inputs.storage.items():
            buffers[name].write(array)
        launch_once(backend, plan, buffers, _seconds(settings, probe))
        buffers["C"].read(got)
    return Judge(inputs, probe.data == "uniform", settings.seed)(problem.c.view(got)).fault


def on_gpu(
    tool: str, target: Target, jobs: Sequence[tuple[Kernel, Sequence[Probe]]], settings: RunSettings, cancel: Event
) -> Watch:
    """One process runs all the jobs, until one crashes. The log does not say at which size a tool found a fault."""
    watch, crashed_at = Watch(tool), None
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        try:
            with Worker(target, under=compute_sanitizer.command(tool, log), cancel=cancel) as worker:
                try:
                    for kernel, probe in ((kernel, probe) for kernel, probes in jobs for probe in probes):
                        wrong = worker.call(_launch_apart, kernel, probe, settings)
                        watch.wrong = watch.wrong or (f"at {probe}: {wrong}" if wrong else "")
                        watch.finished += 1
                except (KernelError, Unavailable) as error:
                    watch.error, crashed_at = error, probe if isinstance(error, Crash) else None
            if watch.error is None or not isinstance(watch.error, KernelError) or crashed_at:
                text = log.read_text(errors="replace") if log.exists() else ""
                watch.findings = [
                    (found, crashed_at) for found in compute_sanitizer.findings(tool, text, jobs[0][0].path)
                ]
        except Unavailable as error:
            refused = "not supported" in str(error)
            watch.error = error if refused or watch.error is None else watch.error
    return watch


def with_lines(target: Target) -> Target:
    """compute-sanitizer needs line information to name a line."""
    return (
        replace(target, options=replace(target.options, mode="profile")) if target.options.mode == "release" else target
    )
