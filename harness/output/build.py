"""What `ladder build` prints."""

from collections.abc import Mapping
from typing import Any

from harness.model.result import Result
from harness.output.table import Column, table
from harness.output.words import label, reasons
from harness.records.record import Record

_Row = tuple[Result, Mapping[str, Any]]


def _resource(heading: str, key: str) -> Column[_Row]:
    return Column(heading, lambda row: f"{row[1][key]:,}" if key in row[1] else "")


def _outcome(row: _Row) -> str:
    result = row[0]
    return {"unverified": "compiled", "skipped": f"skipped: {result.reason}"}.get(result.status, "ERROR")


def build_text(record: Record) -> str:
    rows: list[_Row] = [(result, entry) for result in record.results for entry in result.details.get("build") or [{}]]
    columns: list[Column[_Row]] = [
        Column("kernel", lambda row: label(row[0]), "left"),
        Column("entry", lambda row: row[1].get("entry", ""), "left"),
        Column("arch", lambda row: row[0].device, "left"),
        _resource("registers", "registers"),
        _resource("static shared B", "shared_bytes"),
        _resource("stack B", "stack_bytes"),
        _resource("spilled B", "spill_bytes"),
        Column("result", _outcome, "left"),
    ]
    return "\n".join(
        [table(rows, columns), *reasons([result for result in record.results if result.status == "error"])]
    )
