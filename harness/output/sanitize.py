"""What `ladder sanitize` prints."""

from collections.abc import Mapping

from harness.model.result import Result
from harness.output.table import Column, table
from harness.output.words import label, reasons, verdict
from harness.records.record import Record


def _tools(result: Result) -> Mapping[str, str]:
    return result.details.sanitize.tools if result.details.sanitize else {}


def sanitize_text(record: Record) -> str:
    def column(tool: str) -> Column[Result]:
        return Column("checker" if tool == "emulator" else tool, lambda r: _tools(r).get(tool, ""), "left")

    results = record.results
    columns: list[Column[Result]] = [
        Column("kernel", label, "left"),
        Column("launches", lambda r: str(len(r.details.sanitize.shapes)) if r.details.sanitize else ""),
        *map(column, dict.fromkeys(tool for result in results for tool in _tools(result))),
        Column("found", lambda r: ", ".join(dict.fromkeys(found.id for found in r.diagnostics)), "left"),
        Column("verdict", verdict, "left"),
    ]
    return "\n".join([table(results, columns), *reasons(results), f"Seed {record.environment['seed']}."])
