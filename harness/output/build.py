"""What `ladder build` prints."""

from harness.model.details import Resources
from harness.model.result import Result
from harness.output.table import Column, table
from harness.output.words import label, reasons
from harness.records.record import Record

_Row = tuple[Result, Resources | None]


def _resource(heading: str, key: str) -> Column[_Row]:
    return Column(heading, lambda row: f"{getattr(row[1], key):,}" if row[1] else "")


def _outcome(row: _Row) -> str:
    result = row[0]
    return {"unverified": "compiled", "skipped": f"skipped: {result.reason}"}.get(result.status, "ERROR")


def build_text(record: Record) -> str:
    rows: list[_Row] = [(result, entry) for result in record.results for entry in result.details.build or (None,)]
    columns: list[Column[_Row]] = [
        Column("kernel", lambda row: label(row[0]), "left"),
        Column("entry", lambda row: row[1].entry if row[1] else "", "left"),
        Column("arch", lambda row: row[0].device, "left"),
        _resource("registers", "registers"),
        _resource("static shared B", "shared_bytes"),
        _resource("stack B", "stack_bytes"),
        _resource("spilled B", "spill_bytes"),
        Column("result", _outcome, "left"),
    ]
    errors = [result for result in record.results if result.status == "error"]
    return "\n".join([table(rows, columns), *reasons(errors)])
