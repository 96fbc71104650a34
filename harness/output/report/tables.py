"""A table that can be written as Markdown or HTML, whatever its cells hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from harness.output.report.text import in_markdown, one_line
from harness.output.table import Column, table

FOLDED_FROM = 40  # rows. An HTML page folds a longer table until it is clicked


def _through(clean: Callable[[str], str], column: Column[Any]) -> Column[Any]:
    return Column(clean(column.heading), lambda row: clean(str(column.cell(row))), column.align)


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Any]
    columns: Sequence[Column[Any]]

    @property
    def is_long(self) -> bool:
        return len(self.rows) >= FOLDED_FROM

    def markdown(self) -> str:
        return table(self.rows, [_through(in_markdown, column) for column in self.columns], "pipe")

    def html(self) -> str:
        """Writes the table as HTML. tabulate escapes the cells."""
        return str(table(self.rows, [_through(one_line, column) for column in self.columns], "html"))
