"""Runs probes for `ladder check`, and keeps the verdicts. A failure is pinned on the one property that explains it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from harness.checks.large_sizes import run_large
from harness.checks.probe_runs import Outcome, lenient, run_probe
from harness.checks.probes import Probe, Probes
from harness.checks.scope import Scope
from harness.errors import Crash, Declined, Hang, LaunchError
from harness.kernels.kernel import Kernel
from harness.model.details import PropertyVerdict
from harness.model.fault import Fault, FaultKind
from harness.model.properties import PROPERTIES, State
from harness.model.settings import RunSettings
from harness.run.worker import Worker

Runner = Callable[..., Outcome]


def verdict_on(fault: Fault, probe: Probe | None, cause: str) -> PropertyVerdict:
    at, size = (str(probe), probe.problem.size) if probe else ("", "")
    return PropertyVerdict("fail", "", at, size, fault.message, *fault.file_and_line, cause, fault=fault.kind.value)


class Settled(Exception):
    """Ends the runs, because the kernel hangs or keeps state, or because one fault was all that was asked for."""


class ProbeRunner:
    def __init__(self, worker: Worker, kernel: Kernel, probes: Probes, settings: RunSettings, scope: Scope) -> None:
        self.worker, self.kernel, self.probes, self.settings, self.scope = worker, kernel, probes, settings, scope
        self.judged: dict[str, PropertyVerdict] = {name: PropertyVerdict("skipped") for name in scope.skip}
        self.error_ratio: float | None = None
        self.runs = 0
        self.declined: list[Probe] = []  # the probes that its launcher refused
        self.is_imprecise = self.has_drifted = False
        self.has_own_launch = kernel.planner.origin().is_host_code
        self._control: Probe | None = None  # the first probe on which it was right

    def failed(self, name: str) -> bool:
        return name in self.judged and self.judged[name].state == "fail"

    def note(self, name: str, state: State, note: str = "") -> None:
        self.judged.setdefault(name, PropertyVerdict(state, note))

    def blame(self, name: str, probe: Probe, fault: Fault, cause: str = "", picture: Sequence[str] = ()) -> None:
        if name in self.scope.skip or self.failed(name):
            return
        advice = name == "alpha-zero" and not self.probes.as_rung
        found = verdict_on(fault, probe, cause or PROPERTIES[name].usual_cause)
        self.judged[name] = replace(found, state="advice" if advice else "fail", map=tuple(picture))
        if self.scope.eager and not advice:
            raise Settled

    def run(self, probe: Probe, runner: Runner = run_probe, settings: RunSettings | None = None) -> Outcome:
        """Run one probe. A crash counts as a wrong output too."""
        try:
            outcome = self.worker.call(runner, self.kernel, probe, settings or self.settings)
        except Declined:
            self.declined.append(probe)
            return Outcome(is_declined=True)
        except Hang as hang:  # this cannot be skipped, since nothing else can be tested
            self.scope = replace(self.scope, skip=self.scope.skip - {"finishes"})
            self.blame("finishes", probe, Fault.of(hang))
            raise Settled from None
        except (Crash, LaunchError) as crash:
            if isinstance(crash, LaunchError) and (runner is run_large or probe.may_pass_grid):
                return Outcome(Fault.of(crash)) if runner is run_large else Outcome(is_declined=True)
            if isinstance(crash, LaunchError) and self.has_own_launch:
                self.blame("launch", probe, Fault.of(crash))
            elif runner is not run_large:
                cause = "an address far outside a buffer, a failed assertion, or a launch that is refused"
                self.blame("finishes", probe, Fault.of(crash), cause)
            return Outcome(Fault.of(crash))
        self.runs += 1
        if outcome.out_of_bounds_write:
            self.blame(outcome.out_of_bounds_write.breaks, probe, outcome.out_of_bounds_write)
        return outcome

    def require_steady(self) -> None:
        """Repeat a run that was right. If it is now wrong, the kernel keeps state, and that is its only fault."""
        if not self._control or "repeat" in self.scope.skip:
            return
        outcome = self.run(self._control, settings=lenient(self.kernel, self.settings))
        if outcome.wrong:
            self.has_drifted = True
            self.judged = {name: found for name, found in self.judged.items() if found.state == "skipped"}
            when = f"after {self.runs} calls, on inputs that were right before"
            self.blame("repeat", self._control, replace(outcome.wrong, when=when))
            raise Settled

    def _is_rounding(self, probe: Probe, outcome: Outcome) -> bool:
        """Say whether precision alone is at fault: the run is wrong on real numbers and right on small integers."""
        if probe.data != "uniform" or not math.isfinite(outcome.error_ratio or math.inf):
            return False
        return not self.run(probe.exact, settings=lenient(self.kernel, self.settings)).wrong

    def attempt(self, probe: Probe, is_about_precision: bool) -> tuple[Probe, Outcome]:
        """Run a probe, on exact data if a low precision would hide a lost term. Return the probe that ran too."""
        if self.is_imprecise or (self.settings.precision != "fp32" and not is_about_precision):
            probe = probe.exact
        outcome = self.run(probe)
        may_sum_in_half = self.settings.precision == "fp32" and probe.problem.c_element.name == "float16"
        if outcome.wrong and may_sum_in_half and self._is_rounding(probe, outcome):
            self.settings = lenient(self.kernel, self.settings)
            return self.attempt(probe, is_about_precision)
        if outcome.wrong and self._is_rounding(probe, outcome):
            self.is_imprecise, self.settings = True, lenient(self.kernel, self.settings)
            evidence = f"the error ratio is {outcome.error_ratio:,.0f}, and the limit is 16; {outcome.wrong}"
            self.blame("precision", probe, Fault(FaultKind.WRONG_VALUE, evidence))
            return probe.exact, Outcome()
        if not (outcome.wrong or outcome.is_declined):
            self._control = self._control or probe
            if probe.data == "uniform":
                self.error_ratio = max(self.error_ratio or 0, outcome.error_ratio or 0)
        return probe, outcome
