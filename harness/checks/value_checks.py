"""Tests the properties that C's values show, and pins each failure on the one property that explains it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from harness.checks.large_sizes import past_grid_limit, past_int_range, run_large
from harness.checks.probe_runs import Outcome, run_on_busy_stream, run_probe, run_repeatedly
from harness.checks.probes import Probe, Probes, Shape, smaller
from harness.checks.scope import Scope
from harness.errors import Crash, Hang, LaunchError, Unavailable
from harness.kernels.kernel import Kernel
from harness.model.details import PropertyVerdict
from harness.model.fault import Fault, FaultKind
from harness.model.properties import PROPERTIES, State
from harness.model.settings import RunSettings
from harness.run.worker import Worker

Runner = Callable[..., Outcome]

BY_SIZE = ("squares", "rectangles", "edges")
BY_DATA = ("precision", "scalars", "beta-zero", "alpha-zero", "range", "non-finite", "empty")


class Settled(Exception):
    """No more runs: the kernel hangs, or one fault was all that was asked for."""


def _captioned(probe: Probe, outcome: Outcome) -> tuple[str, ...]:
    return (f"C at {probe.problem.size}:", *outcome.picture) if outcome.picture else ()


class ValueChecks:
    def __init__(self, worker: Worker, kernel: Kernel, probes: Probes, settings: RunSettings, scope: Scope) -> None:
        self.worker, self.kernel, self.probes, self.settings, self.scope = worker, kernel, probes, settings, scope
        self.judged: dict[str, PropertyVerdict] = {name: PropertyVerdict("skipped") for name in scope.skip}
        self.error_ratio: float | None = None
        self.runs, self._imprecise = 0, False

    def failed(self, name: str) -> bool:
        return name in self.judged and self.judged[name].state == "fail"

    def _note(self, name: str, state: State, note: str = "") -> None:
        self.judged.setdefault(name, PropertyVerdict(state, note))

    def _blame(self, name: str, probe: Probe, fault: Fault, cause: str = "", picture: Sequence[str] = ()) -> None:
        if name in self.scope.skip or self.failed(name):
            return
        advice = name == "alpha-zero" and not self.probes.as_rung
        cause = cause or PROPERTIES[name].usual_cause
        state: State = "advice" if advice else "fail"
        self.judged[name] = PropertyVerdict(
            state,
            "",
            str(probe),
            probe.problem.size,
            fault.message,
            cause=cause,
            map=tuple(picture),
            fault=fault.kind.value,
        )
        if self.scope.eager and not advice:
            raise Settled

    def _run(self, probe: Probe, runner: Runner = run_probe) -> Outcome:
        """A crash counts as a wrong C too."""
        self.runs += 1
        try:
            outcome = self.worker.call(runner, self.kernel, probe, self.settings)
        except Hang as hang:
            self.judged["finishes"] = PropertyVerdict(
                "not checked"
            )  # it cannot be skipped, since nothing else can be tested
            self.scope = replace(self.scope, skip=self.scope.skip - {"finishes"})
            self._blame("finishes", probe, Fault.of(hang))
            raise Settled from None
        except (Crash, LaunchError) as crash:
            if runner is not run_large:
                self._blame(
                    "finishes", probe, Fault.of(crash), "an address far outside a buffer, or a launch that is refused"
                )
            return Outcome(Fault.of(crash))
        if outcome.trespass:
            self._blame(outcome.trespass.breaks, probe, outcome.trespass)
        return outcome

    def _exact(self, probe: Probe) -> Probe:
        return replace(probe, data="integer") if probe.data == "uniform" else probe

    def _try(self, probe: Probe) -> tuple[Probe, Outcome]:
        """What is wrong on real numbers and right on small integers is a matter of precision alone."""
        if self._imprecise:
            return self._exact(probe), self._run(self._exact(probe))
        outcome = self._run(probe)
        if probe.data == "uniform" and outcome.wrong and math.isfinite(outcome.error_ratio or math.inf):
            if not (exact := self._run(self._exact(probe))).wrong:
                self._imprecise = True
                evidence = f"the error ratio is {outcome.error_ratio:,.0f}, and FP32 stays under 16; {outcome.wrong}"
                self._blame("precision", probe, Fault(FaultKind.WRONG_VALUE, evidence))
                return self._exact(probe), exact
        elif probe.data == "uniform" and not outcome.wrong:
            self.error_ratio = max(self.error_ratio or 0, outcome.error_ratio or 0)
        return probe, outcome

    def _shrunk(self, name: str, probe: Probe, outcome: Outcome) -> tuple[Probe, Outcome]:
        """Keeps to sizes at which no other known fault would take over. After a crash, each try costs a new process."""
        supported, tile = self.kernel.supported, self.probes.tile
        any_size = name in ("edges", "empty") or (name in BY_DATA and self.judged["edges"].state == "pass")
        whole = math.lcm(*tile, 4)
        steps = [math.lcm(multiple, 1 if any_size else whole) for multiple in supported.multiple_of]
        if self.scope.eager or self.scope.sizes or name == "rectangles":
            return probe, outcome
        if name == "squares" or supported.square or (outcome.wrong and outcome.wrong.kind is FaultKind.CRASH):
            least = probe.at([min(size, step) for size, step in zip(probe.shape, steps, strict=True)])
            least = replace(least, problem=supported.nearest(least.problem))
            found = self._run(least) if least.problem.multiply_adds < probe.problem.multiply_adds else Outcome()
            return (least, found) if found.wrong else (probe, outcome)
        for axis in range(3):
            for candidate in smaller(probe, axis, steps[axis], (*tile, 32)[axis]):
                if (found := self._run(candidate)).wrong:
                    probe, outcome = candidate, found
                    break
        return probe, outcome

    def _test(self, name: str, probes: Sequence[Probe]) -> list[Shape]:
        """Returns the shapes that were right."""
        right: list[Shape] = []
        for planned in () if name in self.judged else probes:
            probe, first = self._try(planned)
            if first.wrong:
                least, outcome = self._shrunk(name, probe, first)
                specific = name not in ("beta-zero", "alpha-zero", "range", "non-finite")
                self._blame(
                    name, least, outcome.wrong or first.wrong, first.cause if specific else "", _captioned(probe, first)
                )
                return right
            right.append(probe.shape)
        runs = f"{len(probes)} run{'s' if len(probes) > 1 else ''}"
        self._note(name, "pass" if probes else "not claimed", runs if probes else "")
        return right

    def _test_sizes(self) -> list[Shape]:
        """Returns shapes to test the other properties on: whole tiles, and odd sizes if those are right."""
        square = replace(self.probes.squares()[0], data="whole")
        # Before any other run, since a kernel may be right on its first call only.
        calls = Outcome() if "repeat" in self.judged else self._run(square, run_repeatedly)
        if calls.wrong and calls.right_calls:
            self._blame("repeat", square, calls.wrong, picture=_captioned(square, calls))
        right: dict[str, list[Shape]] = {}
        for name in BY_SIZE:
            if blocker := next(filter(self.failed, ("repeat", "squares", "rectangles")), None):
                self._note(name, "not checked", f"{blocker} fails")
            elif name == "rectangles" and self.kernel.supported.square:
                self._note(name, "not claimed")
            right[name] = self._test(name, getattr(self.probes, name)())
        if calls.wrong and self.failed("squares"):
            self._note("repeat", "not checked", "squares fails")
        elif calls.wrong:
            self._blame("repeat", square, calls.wrong, picture=_captioned(square, calls))
        self._note("repeat", "pass", "3 calls")
        odd = self.probes.cut_tiles() if self.judged["edges"].state == "pass" else []
        whole = [square.shape] if "squares" in self.scope.skip else right["squares"][:1]
        return list(dict.fromkeys(whole + odd))

    def _test_watched(self) -> None:
        """The sanitizers' runs, unwatched. They mix odd sizes with alpha and beta, so only a first fault is new."""
        for probe in self.probes.watched() if {"finishes", "inputs", "bounds"} - self.scope.skip else ():
            is_news = all(self.judged[name].state in ("pass", "advice", "not claimed") for name in (*BY_SIZE, *BY_DATA))
            if not self.failed("finishes") and (outcome := self._run(probe)).wrong and is_news:
                self._blame("edges", probe, outcome.wrong, outcome.cause, _captioned(probe, outcome))

    def _test_data(self, shapes: Sequence[Shape]) -> None:
        for name in BY_DATA:
            if not shapes or self.failed("repeat"):
                self._note(name, "not checked", "no size is right")
            elif name in ("range", "non-finite") and self._imprecise:
                self._note(name, "not checked", "it needs precision")
            elif name in ("alpha-zero", "non-finite", "empty") and self.failed("scalars"):
                self._note(name, "not checked", "scalars fails")
            elif name == "empty" and (blocker := next(filter(self.failed, BY_SIZE), None)):
                self._note(name, "not checked", f"{blocker} fails")
            else:
                probes = self.probes.on(name, shapes)
                if self.failed("scalars"):
                    probes = [probe for probe in probes if probe.problem.alpha == 1]
                if self.failed("rectangles"):  # its long K would be wrong for that reason
                    probes = [probe for probe in probes if probe.shape in shapes]
                self._test(name, probes)

    def _test_once(self, name: str, probes: Sequence[Probe], runner: Runner) -> None:
        try:
            for probe in () if name in self.judged else probes:
                if wrong := self._run(probe, runner).wrong:
                    return self._blame(name, probe, wrong)
        except Unavailable as reason:
            self._note(name, "not checked", str(reason))
        self._note(name, "pass" if probes else "not claimed", ", ".join(probe.problem.size for probe in probes))

    def test_values(self, doing: Callable[[str], None]) -> None:
        doing("sizes")
        shapes = self._test_sizes()
        doing("data")
        self._test_data(shapes)
        self._test_watched()
        if not self.kernel.planner.runs_host_code:
            self._note("stream", "pass", "the harness launches it")
        doing("large sizes")
        tests = {
            "stream": (self.probes.make([(2048, 2048, 1024)], data="integer"), run_on_busy_stream),
            "large-index": (past_int_range(self.probes), run_large),
            "large-grid": (past_grid_limit(self.probes), run_large),
        }
        for name, (probes, runner) in tests.items():
            needed = ("repeat", *(BY_SIZE[:2] if name == "stream" else BY_SIZE))
            if not self.worker.device.arch:
                self._note(name, "not checked", "needs an NVIDIA GPU")
            elif blocker := next(filter(self.failed, needed), None):
                self._note(name, "not checked", f"{blocker} fails")
            self._test_once(name, probes, runner)
        self._note("finishes", "pass", f"{self.runs} runs")
        self._note("inputs", "pass", f"{self.runs} runs")
