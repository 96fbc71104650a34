"""What a report says of one record, before it is given a format."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.data.catalog import BASELINE
from harness.data.record import Record
from harness.data.result import Diagnostic, Result
from harness.output.bench import MANY_PROBLEMS, by_setting, columns, footnotes, heading
from harness.output.report.pictures.pool import grouped
from harness.output.report.text import in_markdown, one_line
from harness.output.shapes import shapes_summary
from harness.output.table import Column, number, significant, table
from harness.output.words import label, verdict

FOLDED_FROM = 40  # rows; a page shows a longer table on a click


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Any]
    columns: Sequence[Column[Any]]

    @property
    def is_long(self) -> bool:
        return len(self.rows) >= FOLDED_FROM

    def markdown(self) -> str:
        escaped = [
            Column(in_markdown(c.heading), lambda row, c=c: in_markdown(c.cell(row)), c.align)  # type: ignore[misc]
            for c in self.columns
        ]
        return table(self.rows, escaped, "pipe")

    def html(self) -> str:
        """tabulate escapes the cells."""
        plain = [replace(c, cell=lambda row, c=c: one_line(c.cell(row))) for c in self.columns]  # type: ignore[misc]
        return str(table(self.rows, plain, "html"))


@dataclass(frozen=True)
class Section:
    title: str
    facts: Mapping[str, str]
    command: str
    tables: Sequence[Table]
    notes: Sequence[str]
    faults: Sequence[tuple[str, str]]  # who, and the reason in full


def facts_of(environment: Mapping[str, Any]) -> dict[str, str]:
    names = {"card": "Device", "architecture": "Architecture", "driver": "Driver", "toolkit": "CUDA"}
    names |= {"cublas": "cuBLAS", "compiler": "Compiler", "flags": "Flags", "seed": "Seed", "commit": "Commit"}
    values = {name: environment.get(key) for key, name in (names | {"date": "Date"}).items()}
    return {
        name: " ".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in values.items()
        if value not in (None, "", [])
    }


def ceilings_of(record: Record) -> Mapping[str, float]:
    return record.environment.get("ceilings") or {}


def _shapes_table(results: Sequence[Result]) -> Table:
    several_kinds = len({result.data for result in results}) > 1
    listed: list[Column[Result]] = [
        Column("shape", lambda r: str(r.problem), "left"),
        Column("data", lambda r: r.data * several_kinds, "left"),
        Column("kernel", lambda r: label(r) + " *" * r.tensor_cores, "left"),
        Column("median ms", lambda r: significant(r.median_ms)),
        Column("spread", lambda r: number(r.spread, ".1%")),
        Column("GFLOP/s", lambda r: significant(r.gflops, 3)),
        Column("vs cuBLAS", lambda r: significant(r.vs_cublas, 3) * (r.kernel != BASELINE)),
        Column("error ratio", lambda r: number(r.error_ratio, ".3g")),
        Column("verdict", verdict, "left"),
    ]
    return Table("Every shape", results, listed)


def diagnostics_table(results: Sequence[Result]) -> Table:
    listed: list[Column[tuple[Result, Diagnostic]]] = [
        Column("kernel", lambda row: label(row[0]), "left"),
        Column("id", lambda row: row[1].id, "left"),
        Column("where", lambda row: ":".join(str(part) for part in (row[1].file, row[1].line) if part), "left"),
        Column("evidence", lambda row: row[1].message, "left"),
        Column("advice", lambda row: row[1].advice, "left"),
        Column("shown by", lambda row: row[1].rung or "", "left"),
    ]
    return Table("Diagnostics", [(r, diagnostic) for r in results for diagnostic in r.diagnostics], listed)


def _has_many_shapes(results: Sequence[Result]) -> bool:
    return len({result.problem for result in results}) >= MANY_PROBLEMS and not results[0].streams


def _tables(record: Record) -> Iterator[Table]:
    devices = grouped(record.results, lambda result: result.device)
    for device, results in devices.items():
        suffix = f", on {device}" if len(devices) > 1 else ""
        if _has_many_shapes(results):
            yield replace(_shapes_table(results), title=f"Every shape{suffix}")
        else:
            for group in by_setting(results):
                yield Table(heading(group) + suffix, group, columns(group, ceilings_of(record)))
    yield diagnostics_table(record.results)


def section_of(name: str, record: Record) -> Section:
    results = record.results
    notes = footnotes(results, ceilings_of(record))
    if _has_many_shapes(results):
        notes = [*shapes_summary(results).splitlines(), *notes]
    if not results:
        notes = ["This record holds no results."]
    elif not any(result.median_ms for result in results):
        notes.append("Nothing in this record was timed.")
    reasons = grouped((result for result in results if result.reason), lambda result: result.reason)
    faults = [(", ".join(f"{label(r)} at {r.problem}" for r in group), reason) for reason, group in reasons.items()]
    tables = [table for table in _tables(record) if table.rows]
    command = str(record.environment.get("command") or "")
    return Section(name, facts_of(record.environment), command, tables, notes, faults)
