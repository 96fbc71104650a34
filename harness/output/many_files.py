"""What `check` and `bench` print of many files."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from harness.model.properties import ROWS
from harness.model.result import Result, Status, grouped
from harness.output.bench import bench_text
from harness.output.table import Column, table
from harness.output.words import label
from harness.records.record import Record

REASON_WIDTH = 200
VERDICTS: dict[Status, str] = {
    "pass": "pass",
    "fail": "FAIL",
    "error": "ERROR",
    "skipped": "no verdict",
    "unverified": "unverified",
}
_CELLS = {"pass": ".", "advice": ".", "fail": "FAIL", "not checked": "?"}
KEY = ". holds, ? not checked, - not claimed or skipped. Properties that no file fails are left out."


def state_of(result: Result, name: str) -> str:
    """Empty if the file got no verdict on that property."""
    found = result.details.check.properties.get(name) if result.details.check else None
    return found.state if found else ""


def tally(results: Sequence[Result]) -> str:
    counts = Counter(result.status for result in results)
    return ", ".join(f"{counts[status]} {word}" for status, word in VERDICTS.items() if counts[status])


def property_columns(results: Sequence[Result]) -> list[Column[Result]]:
    def column(name: str) -> Column[Result]:
        return Column(
            name, lambda result: _CELLS.get(state_of(result, name), "-") if result.details.check else "", "left"
        )

    failed = [name for name in ROWS if any(state_of(result, name) == "fail" for result in results)]
    first: list[Column[Result]] = [
        Column("file", label, "left"),
        Column("verdict", lambda r: VERDICTS[r.status], "left"),
    ]
    return [*first, *map(column, failed), Column("only for", _only_for, "left")]


def _only_for(result: Result) -> str:
    return "; ".join(result.details.check.only_for) if result.details.check and result.status == "pass" else ""


def _first_line(result: Result) -> str:
    return f"{label(result)}: " + textwrap.shorten(result.reason.partition("\n")[0], REASON_WIDTH, placeholder=" ...")


def _checks_text(results: Sequence[Result]) -> str:
    unjudged = [_first_line(each) for each in results if not each.details.check or each.status == "skipped"]
    closing = f"{tally(results)}. With --out FILE.json, `ladder report FILE.json --out FILE.html` shows each fault."
    return "\n\n".join(
        filter(None, [f"{table(results, property_columns(results))}\n{KEY}", "\n".join(unjudged), closing])
    )


def _benches_text(record: Record) -> str:
    """A file that never ran has no size."""
    by_device = grouped((result for result in record.results if result.m or result.n or result.k), lambda r: r.device)
    parts = [
        (f"On {device}\n" if len(by_device) > 1 else "") + bench_text(replace(record, results=tuple(results)))
        for device, results in by_device.items()
    ]
    refused = [_first_line(result) for result in record.results if not (result.m or result.n or result.k)]
    return "\n\n".join(filter(None, [*parts, "\n".join(refused), f"{tally(record.results)}."]))


def many_files_text(record: Record) -> str:
    return _checks_text(record.results) if record.environment["batch"] == "check" else _benches_text(record)
