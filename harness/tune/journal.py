"""Every measurement of one kernel on one device and shape, saved as it comes: a line of JSON each."""

import json
import os
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from harness.errors import BadInput
from harness.kernels.kernel import Kernel
from harness.model.device import Device
from harness.model.problem import Problem
from harness.model.result import Result
from harness.model.settings import RunSettings
from harness.model.source import CompilerOptions
from harness.records.record import typed
from harness.system.files import require_writable, write_atomically
from harness.system.paths import CASUAL_OUTPUT
from harness.tune.digest import digest

FOLDER = CASUAL_OUTPUT / "tune"

Key = frozenset[tuple[str, str]]


def key(params: Mapping[str, str]) -> Key:
    return frozenset(params.items())


@dataclass(frozen=True)
class Attempt:
    result: Result
    final: bool  # timed in full as a finalist, not briefly in the sweep
    impossible: bool
    seconds: float  # that it took to run
    seed: int
    timeout: float | None
    setting: str  # attempts with the same one may be compared

    def line(self) -> str:
        return json.dumps(asdict(self))


def setting_of(problem: Problem, settings: RunSettings) -> str:
    data = f"{settings.inputs.name} of {settings.inputs.stat().st_mtime_ns}" if settings.inputs else settings.data
    return f"alpha {problem.alpha}, beta {problem.beta}, {data}, {'warm' if settings.warm else 'cold'}"


def _attempt(line: bytes) -> Attempt | None:
    """A kill may have cut the last line short. What a damaged line held is measured again."""
    try:
        return typed(json.loads(line), Attempt)
    except (ValueError, RecursionError):
        return None


class Journal:
    def __init__(self, kernel: Kernel, options: CompilerOptions, device: Device, problem: Problem) -> None:
        stem = re.sub(r"[^\w-]", "_", kernel.name)[:40]
        self.path: Path = FOLDER / f"{stem}-{problem.size}-{digest(kernel, options, device, problem)}.jsonl"
        try:
            lines = self.path.read_bytes().splitlines()
        except (FileNotFoundError, NotADirectoryError):
            lines = []
        except OSError as error:
            raise BadInput(f"cannot read {self.path}: {error.strerror}") from None
        self.attempts = [attempt for attempt in map(_attempt, lines) if attempt]

    def add(self, attempt: Attempt) -> None:
        require_writable(self.path)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="utf-8") as file:
                file.write(f"\n{attempt.line()}")  # the break comes first, in case the last line was cut
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise BadInput(f"cannot write {self.path}: {error.strerror}") from None
        self.attempts.append(attempt)

    def forget(self, setting: str, keys: Iterable[Key]) -> None:
        keys = set(keys)
        kept = [each for each in self.attempts if each.setting != setting or key(each.result.params) not in keys]
        if len(kept) < len(self.attempts):
            write_atomically(self.path, "\n".join(attempt.line() for attempt in kept))
            self.attempts = kept

    def histories(self, setting: str) -> dict[Key, list[Attempt]]:
        """By configuration."""
        found: dict[Key, list[Attempt]] = {}
        for attempt in self.attempts:
            if attempt.setting == setting:
                found.setdefault(key(attempt.result.params), []).append(attempt)
        return found


def standing(history: Sequence[Attempt]) -> Attempt:
    """What counts for a configuration: any fault; else the middle one of its finals; else its turn in the sweep."""
    if fault := next((attempt for attempt in history if attempt.result.status != "pass"), None):
        return fault
    if finals := [attempt for attempt in history if attempt.final]:
        middle = statistics.median_high(attempt.result.median_ms or 0 for attempt in finals)
        return next(attempt for attempt in finals if (attempt.result.median_ms or 0) == middle)
    return history[0]


def winner(standings: Iterable[Attempt]) -> Attempt | None:
    """The fastest finalist, so that one lucky sample cannot win; before any final, the fastest so far."""
    timed = [attempt for attempt in standings if attempt.result.status == "pass" and attempt.result.median_ms]
    return min(timed, key=lambda attempt: (not attempt.final, attempt.result.median_ms), default=None)


def tuned(
    kernel: Kernel, options: CompilerOptions, device: Device, problem: Problem, settings: RunSettings
) -> Kernel | None:
    """With its winner for this device and shape, among those that agree with the macros it already has."""
    journal = Journal(kernel, options, device, problem)
    for setting in dict.fromkeys([setting_of(problem, settings), *(each.setting for each in journal.attempts[::-1])]):
        histories = journal.histories(setting)
        if best := winner(standing(histories[params]) for params in histories if key(kernel.params) <= params):
            return kernel.with_params(best.result.params)
    return None
