"""What a record shows, as a title and a sentence."""

from collections import Counter
from collections.abc import Sequence
from statistics import geometric_mean

from harness.kernels.catalog import BASELINE
from harness.model.result import Result, grouped
from harness.output.bench import has_many_shapes
from harness.output.many_files import tally
from harness.output.mutants import mutants_in
from harness.output.report.gradebook import is_class
from harness.output.report.pictures.pool import is_drawable, size_of
from harness.output.table import significant
from harness.records.record import Record

# The keys are those of `details`. The first that a record has decides its title.
_SUBJECTS = {
    "mutant": "Mutants of",
    "optimize": "Variants:",
    "check": "Verdicts on",
    "sanitize": "Memory faults and races in",
    "build": "Registers and shared memory of",
    "tune": "Tuning of",
    "library": "Calls from Python of",
}
MOST_NAMED = 2


def _own(record: Record) -> list[Result]:
    return [result for result in record.results if result.kernel != BASELINE] or list(record.results)


def _some(words: Sequence[str], kind: str) -> str:
    distinct = list(dict.fromkeys(words))
    return " and ".join(distinct) if len(distinct) <= MOST_NAMED else f"{len(distinct)} {kind}"


def title_of(record: Record) -> str:
    results = _own(record)
    if not results:
        return "PyTorch models" if "models" in record.environment else "No results"
    kernels = _some([result.kernel for result in results], "files" if "batch" in record.environment else "kernels")
    subject = next((words for key, words in _SUBJECTS.items() if any(key in each.details for each in results)), None)
    if subject or is_class(record):
        return f"{subject or _SUBJECTS['check']} {kernels}"
    if any(result.details.profile for result in results):
        subject = "Counters of"
    elif len({result.data for result in results}) > 1:
        subject = "Kinds of data for"
    elif any(result.streams for result in results):
        subject = "Host-to-host time of"
    else:
        subject = "Speed of" if any(result.median_ms for result in results) else "Errors of"
    return f"{subject} {kernels} at {_some([size_of(result) for result in results], 'sizes')}"


def _how(result: Result) -> str:
    return ", with tensor cores" if result.is_starred else ""


def _fastest(results: Sequence[Result]) -> str:
    timed = [result for result in results if result.status == "pass" and is_drawable(result.gflops)]
    ratios = grouped((result for result in timed if is_drawable(result.vs_cublas)), lambda result: result.kernel)
    if ratios and has_many_shapes(results):
        means = {kernel: geometric_mean(each.vs_cublas or 1 for each in own) for kernel, own in ratios.items()}
        best = max(means, key=lambda kernel: means[kernel])
        mean = significant(means[best], 3)
        return f"{best} is {mean} times cuBLAS, as a geometric mean{_how(ratios[best][0])}."
    if not timed:
        return ""
    top = max(timed, key=lambda result: result.gflops or 0)
    ratio = f", {significant(top.vs_cublas, 3)} times cuBLAS" if top.vs_cublas else ""
    return f"Fastest: {top.kernel} at {size_of(top)}, {significant(top.gflops, 3)} GFLOP/s{ratio}{_how(top)}."


def _model_gains(record: Record) -> str:
    """Sums up a record of results/measure_models.py. Another program may have put anything under that key."""
    try:
        gains = sorted(row["fp32"]["ms"] / row["ours"]["ms"] for row in record.environment["models"])
        least, most = significant(gains[0], 3), significant(gains[-1], 3)
    except (LookupError, TypeError, ZeroDivisionError):
        return ""
    return f"harness.torch is {least} to {most} times as fast as PyTorch in FP32, with tensor cores."


def finding_of(record: Record) -> str:
    if mutants := mutants_in(record):
        return (
            ", ".join(f"{n} {outcome}" for outcome, n in Counter(each.outcome for each in mutants).most_common()) + "."
        )
    results = [each for each in _own(record) if not (each.details.tune and each.details.tune.impossible)]
    return f"{tally(results)}. {_fastest(results)}".strip() if results else _model_gains(record)
