"""Runs one probe in the worker, and says what was wrong."""

from dataclasses import dataclass, replace

import numpy as np

from harness.backends.protocol import Backend
from harness.checks.causes import BLANK, likely_cause, picture
from harness.checks.probes import Probe
from harness.kernels.kernel import Kernel
from harness.model.plan import Pass
from harness.model.settings import RunSettings
from harness.run.benchmark import launch_once, run_benchmark
from harness.run.worker import time_limit
from harness.run.workspace import workspace
from harness.verify.case import Case
from harness.verify.distributions import DISTRIBUTIONS, Distribution, Draw, uniform
from harness.verify.inputs import POISON, Inputs, random_inputs
from harness.verify.judge import Judge, Verdict

LATER_CALLS = ("on the second call, with the same inputs", "on the third call, with new inputs in the same buffers")
FLUSHES_AS_DELAY = 300  # tens of milliseconds


def _integers(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return rng.choice([-3, -2, -1, 1, 2, 3], shape)


def _ones_and_twos(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return rng.integers(1, 3, shape)


def _small(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    return 1e-12 * uniform(rng, shape)


def _with_corners(first: float, last: float) -> Draw:
    def draw(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        values = uniform(rng, shape)
        values.flat[:1], values[-1:, -1:] = first, last
        return values

    return draw


KINDS = DISTRIBUTIONS | {
    "whole": Distribution(
        "exact, and no sum is 0, which would hide an unwritten element", _ones_and_twos, _ones_and_twos
    ),
    "zero-meets-inf": Distribution("two corners of C are 0 * Inf", _with_corners(0, np.inf), _with_corners(np.inf, 0)),
    "integer": Distribution("exact in TF32 and FP16 too", _integers, _integers),
    "negative": Distribution(
        "every product is negative", lambda rng, shape: -rng.random(shape), DISTRIBUTIONS["positive"].b
    ),
    "small": Distribution("far below FP16, yet with no subnormal sum, which atomicAdd would flush", _small, _small),
}


@dataclass(frozen=True)
class Outcome:
    wrong: str = ""  # about C's values
    trespass: str = ""  # about other memory
    cause: str = ""
    picture: tuple[str, ...] = ()
    error_ratio: float | None = None


def inputs_for(probe: Probe, seed: int) -> Inputs:
    kind = KINDS[probe.data]
    old_c = uniform if probe.data == "uniform" else kind.b
    inputs = random_inputs(probe.problem, kind, seed, old_c)
    for name in set(probe.poison) & set(inputs.storage):
        inputs.storage[name].view(np.uint32).fill(POISON)
    return inputs


class _StudyingJudge(Judge):
    outcome = Outcome()

    def __call__(self, got: np.ndarray) -> Verdict:
        verdict = super().__call__(got)
        # C starts blank here, so the poison is a NaN that the kernel read.
        wrong_element = verdict.fault.replace("is never written", "is nan").replace(" is -0,", " is never written,")
        self.outcome = Outcome(wrong_element, error_ratio=verdict.error_ratio)
        if verdict.fault and not self.sampled:
            wrong = self.ratios(got) > (verdict.error_limit or 0)
            cause = likely_cause(self.inputs, got, wrong)
            self.outcome = replace(self.outcome, cause=cause, picture=tuple(picture(self.inputs, got, wrong)))
        return verdict


def tile_of(backend: Backend, kernel: Kernel) -> tuple[int, int]:
    """Compiles the kernel. For what has no tile of its own, a usual one."""
    steps = kernel.plan(kernel.usual_problem, backend.device, backend.load).steps
    tiles = [step.entry.tile for step in steps if isinstance(step, Pass)]
    return max(tiles, key=lambda tile: (min(tile), max(tile)), default=(64, 64))


def run_probe(backend: Backend, kernel: Kernel, probe: Probe, settings: RunSettings) -> Outcome:
    case = Case(inputs_for(probe, settings.seed), probe.data == "uniform", settings.seed)
    case.judge = judge = _StudyingJudge(case.inputs, probe.data == "uniform", settings.seed)
    settings = replace(settings, time=False, verify=True, misalign=probe.misalign)
    result = run_benchmark(backend, kernel, probe.problem, settings, case, POISON if "C" in probe.poison else BLANK)
    if result.reason.startswith("the kernel"):
        return replace(judge.outcome, trespass=result.reason)
    return replace(judge.outcome, wrong=judge.outcome.wrong or result.reason)


def run_repeatedly(backend: Backend, kernel: Kernel, probe: Probe, settings: RunSettings) -> Outcome:
    """Three calls on the same buffers."""
    plan = kernel.plan(probe.problem, backend.device, backend.load)
    first, last = inputs_for(probe, settings.seed), inputs_for(probe, settings.seed + 1)
    with workspace(backend, first, plan, settings, launches=1) as space:
        buffers = space.launches[0]
        for call, inputs in zip(("on the first call", *LATER_CALLS), (first, first, last), strict=True):
            buffers["C"].fill(BLANK)
            for name, array in inputs.storage.items():
                buffers[name].write(array)
            launch_once(backend, plan, buffers, settings.time_limit(probe.problem, backend.device))
            judge = _StudyingJudge(inputs, False, settings.seed)
            if judge(probe.problem.c.view(next(space.distinct_outputs()))).fault:
                return replace(judge.outcome, wrong=f"{call}: {judge.outcome.wrong}", cause="")
    return Outcome()


def run_on_busy_stream(backend: Backend, kernel: Kernel, probe: Probe, settings: RunSettings) -> Outcome:
    """A arrives late and C is taken at once, both on the harness's stream. Work on any other misses one of the two."""
    plan, inputs = kernel.plan(probe.problem, backend.device, backend.load), inputs_for(probe, settings.seed)
    a, got = inputs.storage["A"], np.empty(probe.problem.c.span, np.float32)
    with (
        workspace(backend, inputs, plan, settings, launches=1) as space,
        backend.allocate(a.nbytes) as late,
        backend.allocate(got.nbytes) as early,
        time_limit(settings.time_limit(probe.problem, backend.device)),
    ):
        buffers = space.launches[0]
        late.write(a)
        backend.launch(plan, buffers)  # whatever it compiles or allocates, it does now
        backend.finish()
        buffers["A"].fill(POISON)
        buffers["C"].fill(BLANK)
        backend.finish()
        for _ in range(FLUSHES_AS_DELAY):
            backend.flush_cache()
        buffers["A"].copy_from(late)
        backend.launch(plan, buffers)
        early.copy_from(buffers["C"])
        backend.finish()
        early.read(got)
    judge = _StudyingJudge(inputs, False, settings.seed)
    judge(probe.problem.c.view(got))
    return replace(judge.outcome, cause="")
