"""One kernel's configurations on one device and problem: the search, and then the finals."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from harness.errors import BadInput, CompileError, KernelError, LadderError, LaunchError, Unavailable
from harness.kernels.kernel import Kernel, spelled
from harness.model.details import TuneDetails
from harness.model.problem import Problem
from harness.model.result import Result
from harness.model.settings import RunSettings
from harness.run.benchmark import run_benchmark
from harness.tune.journal import Attempt, Journal, Key, key, setting_of, standing, winner
from harness.tune.screening import Builds, screen
from harness.tune.space import Configuration, Space

FINALISTS = 5
CLOSE = 1.25  # a configuration that took longer than this times the fastest is no finalist
ROUNDS = 3
LONG_FINAL = 10  # seconds. One that takes longer is no brief stroke of luck, and is not repeated
LEADERS = 3  # the search goes on around this many of the fastest
FINAL_COST = 2  # about how long a round of a final takes, in turns of the sweep


@dataclass(frozen=True)
class SearchLimits:
    quick: bool = False  # the default and its neighbours, and one round of finals
    budget: float | None = None  # seconds
    most_runs: int | None = None  # configurations a sweep; impossible ones do not count
    fresh: bool = False  # forget what earlier runs measured


class Sweep:
    def __init__(
        self, builds: Builds, space: Space, problem: Problem, settings: RunSettings, limits: SearchLimits
    ) -> None:
        self._builds, worker = builds, builds.worker
        self.worker, self.space, self.problem, self.settings, self.limits = worker, space, problem, settings, limits
        points = [c for c in space.configurations() if not limits.quick or space.steps(c, space.start) <= 1]
        self._points: dict[Key, Configuration] = {key(self._kernel(point).params): point for point in points}
        self._default = None if space.default is None else key(self._kernel(space.default).params)
        self._journal = Journal(space.kernel, worker.target.options, worker.device, problem)
        self._setting = setting_of(problem, settings)
        retried = [key(a.result.params) for a in self._journal.attempts if self._ended_by_another_limit(a)]
        self._journal.forget(self._setting, self._points if limits.fresh else retried)
        self._histories = {k: h for k, h in self._journal.histories(self._setting).items() if k in self._points}
        self.resumed = len(self._histories)

    def _ended_by_another_limit(self, attempt: Attempt) -> bool:
        return attempt.result.status == "error" and attempt.timeout != self.settings.timeout

    def _kernel(self, point: Configuration) -> Kernel:
        return self.space.kernel.with_params(point)

    @property
    def tried(self) -> int:
        return len(self._histories)

    @property
    def left(self) -> int:
        """Configurations still to try, if none of them proves impossible."""
        runs = sum(not history[0].impossible for history in self._histories.values())
        return max(0, min(len(self._points) - self.tried, (self.limits.most_runs or len(self._points)) - runs))

    def _keep(self, kernel: Kernel, outcome: Result | LadderError, final: bool = False, seconds: float = 0) -> None:
        impossible = isinstance(outcome, BadInput | CompileError | LaunchError)
        lasting = not isinstance(outcome, Unavailable)  # what is missing today may be there tomorrow
        if isinstance(outcome, LadderError):
            about = (self.problem, self.settings, self.worker.device.name)
            outcome = kernel.result(*about, "error" if lasting and not impossible else "skipped", reason=str(outcome))
        attempt = Attempt(outcome, final, impossible, seconds, self.settings.seed, self.settings.timeout, self._setting)
        if lasting:
            self._journal.add(attempt)
        self._histories.setdefault(key(kernel.params), []).append(attempt)

    def _run(self, kernel: Kernel, final: bool) -> None:
        start = time.monotonic()
        outcome: Result | LadderError
        try:
            outcome = self.worker.call(run_benchmark if final else screen, kernel, self.problem, self.settings)
        except (KernelError, Unavailable) as error:
            outcome = error
        self._keep(kernel, outcome, final, time.monotonic() - start)

    def _ranking(self) -> list[Key]:
        """Those that passed, by their time in the sweep."""
        passed = [
            k for k, h in self._histories.items() if h[0].result.median_ms and standing(h).result.status == "pass"
        ]
        return sorted(passed, key=self._sweep_ms)

    def _sweep_ms(self, params: Key) -> float:
        return self._histories[params][0].result.median_ms or math.inf

    def batch(self) -> list[Kernel]:
        """The default and its neighbours come first, and then whatever is nearest to the fastest so far."""
        space, count = self.space, min(self.left, self._builds.width * (1 if self.limits.budget else 3))
        leaders = [self._points[params] for params in self._ranking()[:LEADERS]]

        def priority(point: Configuration) -> tuple[int, ...]:
            return min(space.steps(point, space.start), 2), sum(space.steps(point, leader) for leader in leaders)

        untried = (point for params, point in self._points.items() if params not in self._histories)
        return [self._kernel(point) for point in sorted(untried, key=priority)[:count]]

    def _finalists(self) -> list[Key]:
        """The default is one too, so that the gain over it is a fair figure."""
        ranking = self._ranking()
        # By its standing: once a lucky sample has been timed again, it keeps nobody out.
        fastest = min((standing(self._histories[k]).result.median_ms or 0 for k in ranking[:FINALISTS]), default=0)
        close = ranking[:1] + [k for k in ranking[1:FINALISTS] if self._sweep_ms(k) <= CLOSE * fastest]
        return close + [params for params in ranking if params == self._default and params not in close]

    def search(self, deadline: float, doing: Callable[[str], None]) -> None:
        """Tries at least one. Compiling never overlaps timing, which it would disturb on a CPU device."""
        before = self.tried

        def has_time() -> bool:
            reserve = FINAL_COST * sum(self._histories[params][0].seconds for params in self._finalists())
            return self.tried == before or time.monotonic() + reserve < deadline

        while self.left and has_time():
            batch = self.batch()
            doing(f"compiling {len(batch)}")
            refusals = self._builds.refusals(batch, self.problem)
            if not self.tried and all(isinstance(refusal, BadInput) for refusal in refusals):
                raise BadInput(str(refusals[0]))  # launch flags that suit no configuration are a bad argument
            for kernel, refusal in zip(batch, refusals, strict=True):
                if refusal:
                    self._keep(kernel, refusal)
                elif has_time():
                    doing(spelled(kernel.params))
                    self._run(kernel, final=False)

    def finals(self, deadline: float, doing: Callable[[str], None]) -> None:
        """The finalists take turns, so that a drifting clock favours none. The first round is always held."""
        for round_ in range(1 if self.limits.quick else ROUNDS):
            taken = [attempt.seconds for k in self._finalists() for attempt in self._histories[k] if attempt.final]
            if round_ and (time.monotonic() > deadline or min(taken, default=0) > LONG_FINAL):
                return
            while due := [k for k in self._finalists() if sum(a.final for a in self._histories[k]) <= round_]:
                doing(f"finals, round {round_ + 1}")
                self._run(self._kernel(self._points[due[0]]), final=True)

    def results(self) -> list[Result]:
        standings = {params: standing(self._histories[params]) for params in self._points if params in self._histories}
        best = winner(standings.values())

        def described(params: Key, attempt: Attempt) -> Result:
            facts = TuneDetails(
                default=params == self._default,
                finalist=attempt.final,
                winner=attempt is best,
                sweep_ms=self._histories[params][0].result.median_ms,
                impossible=attempt.impossible,
                untried=len(self._points) - self.tried,
                seed=attempt.seed,
            )
            return attempt.result.with_details(tune=facts)

        return [described(params, attempt) for params, attempt in standings.items()]
