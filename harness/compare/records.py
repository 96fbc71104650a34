"""`ladder compare`: what changed from one record to another."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from harness.compare.change import DRIFT, change_between
from harness.kernels.catalog import BASELINE
from harness.model.details import CompareDetails
from harness.model.result import Result
from harness.records.record import Record

ALARMS = ("slower", "new failure")

# The fields of the environment that a time depends on.
_CONDITIONS = ("backend", "card", "architecture", "processors", "flags", "driver", "toolkit", "cublas", "compiler")


def _macros(result: Result) -> str:
    return " ".join(sorted(f"{name}={value}" for name, value in result.params.items()))


def _positions(results: Sequence[Result], key: Callable[[Result], Hashable]) -> dict[Hashable, list[int]]:
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for index, result in enumerate(results):
        groups[result.kernel, result.setting, key(result)].append(index)
    return groups


def _partners(old: Sequence[Result], new: Sequence[Result]) -> dict[int, int]:
    """Pair positions in `new` with ones in `old`. Device and macros may differ only where that leaves no choice."""
    partners: dict[int, int] = {}
    alike = _positions(old, lambda r: (_macros(r), r.device))
    for key, indices in _positions(new, lambda r: (_macros(r), r.device)).items():
        partners.update(zip(indices, alike[key], strict=False))
    for loosely in (_macros, lambda r: r.device, lambda r: None):
        alike = _positions(old, loosely)
        for key, indices in _positions(new, loosely).items():
            if len(indices) == len(alike[key]) == 1:
                partners[indices[0]] = alike[key][0]
    return partners


def _verdict(old: Result | None, new: Result | None) -> str:
    """Give the verdict on a pair that lacks two times to compare."""
    failed_before = old is not None and old.status in ("fail", "error")
    if new is None:
        return "only in old"
    if new.status in ("fail", "error"):
        return "still failing" if failed_before else "new failure"
    if old is None:
        return "only in new"
    if failed_before and new.status == "pass":
        return "mended"
    statuses = (old.status, new.status)
    return "skipped" if "skipped" in statuses else "unverified" if "unverified" in statuses else "not timed"


def _marked(old: Result | None, new: Result | None, drift: float) -> Result:
    change = change_between(old, new, drift) if old and new else None
    mark = CompareDetails(
        verdict=change.direction if change else _verdict(old, new),
        old_status=old.status if old else None,
        old_ms=old.median_ms if old else None,
        new_ms=new.median_ms if new else None,
        ratio=change.ratio if change else None,
        noise=change.noise if change else None,
    )
    result = new or old
    assert result is not None
    return result.with_details(compare=mark)


def comparison(result: Result) -> CompareDetails:
    assert result.details.compare, "of a result that `compare` returned"
    return result.details.compare


def _shown(value: object) -> str:
    return (" ".join(map(str, value)) if isinstance(value, list) else str(value or "")) or "none"


def _warnings(old: Record, new: Record, pairs: Sequence[tuple[Result, Result]], rows: Sequence[Result]) -> list[str]:
    warnings = [
        f"{name} changed from {before} to {after}"
        for name in _CONDITIONS
        if (before := _shown(old.environment.get(name))) != (after := _shown(new.environment.get(name)))
    ]
    macros = ((new.kernel, _macros(old) or "none", _macros(new) or "none") for old, new in pairs)
    warnings += [f"the macros of {kernel} changed from {a} to {b}" for kernel, a, b in macros if a != b]
    throttled = (result.kernel for pair in pairs for result in pair if result.conditions.get("throttled"))
    warnings += [f"the card throttled while timing {kernel}" for kernel in throttled]
    if any(row.kernel == BASELINE and comparison(row).verdict in ("faster", "slower") for row in rows):
        warnings.append("cuBLAS moved too, so the cause may be the machine and not the code")
    if any(comparison(row).verdict == "unverified" for row in rows):
        warnings.append("an unverified time is not compared: run without --no-verify")
    if not pairs:
        warnings.append("the records have no kernel and problem in common, so nothing was compared")
    return list(dict.fromkeys(warnings))


def compare(old: Record, new: Record, drift: float = DRIFT) -> Record:
    """Return the new record's results, then those only in the old, each with `details["compare"]`."""
    partners = _partners(old.results, new.results)
    before = {index: old.results[partner] for index, partner in partners.items()}
    rows = [_marked(before.get(index), result, drift) for index, result in enumerate(new.results)]
    matched = set(partners.values())
    rows += [_marked(result, None, drift) for index, result in enumerate(old.results) if index not in matched]
    warnings = _warnings(old, new, [(result, new.results[index]) for index, result in before.items()], rows)
    return Record({**new.environment, "compare": {"drift": drift, "warnings": warnings}}, tuple(rows))


def has_alarm(compared: Record) -> bool:
    return any(comparison(result).verdict in ALARMS for result in compared.results)
