"""Tables from columns, for the terminal and for Markdown."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from tabulate import tabulate

Row = TypeVar("Row")


@dataclass(frozen=True)
class Column(Generic[Row]):
    heading: str
    cell: Callable[[Row], str]
    align: str = "right"


def table(rows: Sequence[Row], columns: Sequence[Column[Row]], style: str = "simple") -> str:
    """Lays out a table, without its empty columns. `style` is one of tabulate's formats."""
    cells = [(column, [column.cell(row) for row in rows]) for column in columns]
    cells = [(column, texts) for column, texts in cells if any(texts)]
    return tabulate(
        list(zip(*(texts for _, texts in cells), strict=True)),
        [column.heading for column, _ in cells],
        tablefmt=style,
        colalign=[column.align for column, _ in cells],
        disable_numparse=True,
    )


def number(value: float | None, form: str, suffix: str = "") -> str:
    return "" if value is None else f"{value:{form}}{suffix}"


def significant(value: float | None, digits: int = 4, suffix: str = "") -> str:
    """Formats to this many significant digits, with no exponent and with separators for thousands."""
    if value is None or value == 0 or not math.isfinite(value):
        return number(value, "g", suffix)
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])  # after rounding: 0.9999 has become 1.00
    return number(value, f",.{max(0, digits - 1 - exponent)}f", suffix)


def truncated(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def byte_count(count: int | None) -> str:
    if not count:
        return ""
    unit, size = next(
        (unit, size) for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10), ("B", 1)) if count >= size
    )
    return f"{count / size:.4g} {unit}"
