"""What `ladder compare` prints."""

from collections import Counter

from harness.compare.records import ALARMS, comparison
from harness.model.result import Result
from harness.output.table import Column, number, significant, table
from harness.output.words import label, reasons
from harness.records.record import Record


def _setting(result: Result) -> str:
    """Names the settings that differ from the default."""
    parts = {
        f"alpha {result.alpha:g}": result.alpha != 1,
        f"beta {result.beta:g}": result.beta != 0,
        result.data: result.data != "uniform",
        "warm": result.warm,
        f"{result.streams} streams": result.streams,
    }
    return ", ".join(text for text, applies in parts.items() if applies)


def _change(result: Result) -> str:
    ratio = comparison(result).ratio
    return number(ratio and ratio - 1, "+.1%")


def compare_text(compared: Record) -> str:
    results = compared.results
    several_devices = len({result.device for result in results if comparison(result).verdict != "only in old"}) > 1
    columns: list[Column[Result]] = [
        Column("kernel", label, "left"),
        Column("device", lambda r: r.device if several_devices else "", "left"),
        Column("problem", lambda r: str(r.problem), "left"),
        Column("setting", _setting, "left"),
        Column("old ms", lambda r: significant(comparison(r).old_ms)),
        Column("new ms", lambda r: significant(comparison(r).new_ms)),
        Column("time", _change),
        Column("noise", lambda r: number(comparison(r).noise, ".1%")),
        Column(
            "verdict",
            lambda r: comparison(r).verdict.upper() if comparison(r).verdict in ALARMS else comparison(r).verdict,
            "left",
        ),
    ]
    tally = ", ".join(
        f"{count} {verdict}" for verdict, count in Counter(comparison(each).verdict for each in results).most_common()
    )
    lines = [table(results, columns), ""] if results else []
    lines += reasons([result for result in results if comparison(result).verdict == "new failure"], with_problem=True)
    lines += [f"Warning: {warning}." for warning in compared.environment["compare"]["warnings"]]
    return "\n".join([*lines, f"{tally or 'No results'}."])
