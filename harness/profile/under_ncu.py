"""One run of ncu over kernels that have passed, and what its report says of each."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.errors import KernelError, Unavailable
from harness.kernels.kernel import Kernel
from harness.model.plan import Entry, Plan, ceil_div
from harness.model.problem import Problem
from harness.model.profile import PassProfile
from harness.model.settings import RunSettings
from harness.model.target import Target
from harness.profile.counting import launch_under_ncu
from harness.run.worker import Worker
from harness.system.files import require_replaceable, write_atomically
from harness.system.threads import CORES, chunks, in_parallel
from harness.toolchain.listing import Listing
from harness.toolchain.ncu.report import Launch, metrics_for, parse_launches, pass_profile, raw_page, source_page
from harness.toolchain.ncu.tool import collecting, refusal


@dataclass(frozen=True)
class Subject:
    kernel: Kernel
    problem: Problem
    plan: Plan
    ms: float

    @property
    def entries(self) -> list[Entry] | None:
        """The kernels that it launches, or None where a library decides that."""
        return None if self.plan.calls else [step.entry for step in self.plan.passes]


def batches(subjects: Sequence[Subject]) -> Iterator[list[Subject]]:
    """Groups kernels into runs, as ncu takes seconds to start. A library, with its unknown launches, ends a run."""
    batch: list[Subject] = []
    for subject in sorted(subjects, key=lambda subject: subject.entries is None):
        batch.append(subject)
        if subject.entries is None:
            yield batch
            batch = []
    if batch:
        yield batch


def read_launches(report: Path) -> list[Launch]:
    raw = raw_page(report)
    count = sum(row[0].isdigit() for row in raw if row)
    parts = in_parallel(lambda some: source_page(report, some), chunks(count, ceil_div(count, CORES)))
    return parse_launches(raw, [row for part in parts for row in part])


def collect(
    target: Target,
    arch: int,
    batch: Sequence[Subject],
    settings: RunSettings,
    keep: Path,
    full: bool,
    starting: Callable[[Subject], None],
) -> list[Launch]:
    """Runs ncu. If it reads no counters, this raises Unavailable with the cause, and an older `keep` stays."""
    with tempfile.TemporaryDirectory() as folder:
        report, log = Path(folder, "profile.ncu-rep"), Path(folder, "log")
        failure = ""
        try:
            with Worker(target, under=collecting(report, log, metrics_for(arch), full)) as worker:
                for subject in batch:
                    starting(subject)
                    worker.call(launch_under_ncu, subject.kernel, subject.problem, settings, subject.ms)
        except (KernelError, Unavailable) as error:
            failure = f"the run under ncu failed: {error}"
        if cause := refusal(log.read_text(errors="replace") if log.exists() else "") or failure:
            raise Unavailable(cause)
        if not report.exists():
            raise Unavailable("ncu wrote no report")
        require_replaceable(keep)
        write_atomically(keep, report.read_bytes())
        return read_launches(report)


def passes_of(
    batch: Sequence[Subject], launches: Sequence[Launch], listings: Mapping[Entry, Listing]
) -> list[tuple[PassProfile, ...]]:
    """Assigns the launches to the subjects, in order."""
    left, profiles = list(launches), []
    for subject in batch:
        known = [listings[entry] for entry in subject.entries] if subject.entries else [None] * len(left)
        if not 0 < len(known) <= len(left):
            raise Unavailable(f"ncu's report lacks launches of {subject.kernel.name}")
        profiles.append(tuple(pass_profile(left.pop(0), listing) for listing in known))
    if left:
        raise Unavailable(f"ncu's report has a launch that no plan made: {left[0].name}")
    return profiles
