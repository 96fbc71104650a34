"""Reads problems from a table, as spreadsheets and people save it."""

import csv
import io
import re
from decimal import Decimal
from pathlib import Path

from harness.errors import BadInput
from harness.model.problem import Problem
from harness.system.files import read_input

LARGEST_FILE = 2**24  # bytes
MOST_ROWS = 100_000
SIZES, FLAGS = ("m", "n", "k"), ("transa", "transb")

_SYNONYMS = {form.format(x): f"trans{x}" for x in "ab" for form in ("transpose{}", "{}transpose", "{}trans")}
_TOTAL = r"(grand |sub)?totals?:?"
_YES, _NO = ("t", "c", "true", "1", "1.0", "yes", "y"), ("n", "f", "false", "0", "0.0", "no", "")


def _key(heading: str) -> str:
    key = re.sub(r"[\s_\-\ufeff\u200b]", "", heading).lower().removeprefix("#")  # as np.savetxt writes a header
    return _SYNONYMS.get(key, key)


def _rows(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """Returns the rows that are not empty, each with the number of the line that it ends on."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != "\t")
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    return [(line, cells) for line, cells in rows if any(cells)]


def _from_header_on(path: Path, text: str) -> list[tuple[int, list[str]]]:
    for delimiter in ",;\t":
        rows = _rows(text, delimiter)
        for index, (_, cells) in enumerate(rows):
            if set(SIZES) <= set(map(_key, cells)):
                return rows[index:]
    raise BadInput(f"{path} has no header row with the columns m, n and k, separated by commas, semicolons or tabs")


def _from_exponent(name: str, text: str) -> int:
    """Reads 1.024e+03 and 5e+05, which are exact, but not 1.02E+03, which a spreadsheet writes for 1024."""
    value = Decimal(text)
    if value != int(value):
        raise BadInput(f"{name} is '{text}', which is not a whole number")
    if "." in text and int(value.as_tuple().exponent) > 0:
        raise BadInput(f"{name} is '{text}', which may have been rounded: write all its digits")
    return int(value)


def _size(name: str, text: str) -> int:
    if re.fullmatch(r"[0-9](\.[0-9]{1,30})?[eE]\+?[0-9]{1,2}", text):
        return _from_exponent(name, text)
    if re.fullmatch(r"0[0-9]{2}", text):
        raise BadInput(f"{name} is '{text}', which looks like the end of a number such as 1,{text}: put that in quotes")
    if re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", text):
        raise BadInput(f"{name} is '{text}', where the point may mark thousands or decimals: write digits only")
    if re.fullmatch(r"[1-9][0-9]{0,2}([,'\s][0-9]{3})+(\.0*)?", text):
        text = re.sub(r"[,'\s]", "", text)
    if not (match := re.fullmatch(r"\+?([0-9]{1,30})(\.0*|,00?)?", text)):
        raise BadInput(f"{name} is '{text}', which is not a whole number from 0 up" if text else f"{name} is empty")
    return int(match[1])


def _flag(name: str, text: str) -> bool:
    if text.lower() not in _YES + _NO:
        raise BadInput(f"trans_{name[-1]} is '{text}': write T or N, true or false, 1 or 0")
    return text.lower() in _YES


def _problem(header: list[str], cells: list[str], column_major: bool) -> Problem:
    if any(cells[len(header) :]):
        raise BadInput(f"{len(cells)} cells under {len(header)} headings: put a number such as 1,024 in quotes")
    named = dict(zip(header, cells, strict=False))
    m, n, k = (_size(name, named.get(name, "")) for name in SIZES)
    if cut := [name for name in FLAGS if name in header and name not in named]:
        raise BadInput(f"the row ends before trans_{cut[0][-1]}")
    trans_a, trans_b = (_flag(name, named.get(name, "")) for name in FLAGS)
    if column_major:  # C' = B' * A'
        return Problem(n, m, k, trans_a=trans_b, trans_b=trans_a)
    return Problem(m, n, k, trans_a=trans_a, trans_b=trans_b)


def _is_no_shape(cells: list[str], headings: list[str]) -> bool:
    """Whether a row is a repeated header, a comment, a code fence or a spreadsheet's total."""
    alone = not any(cells[1:])
    total = re.fullmatch(_TOTAL, next(filter(None, cells)), re.IGNORECASE)
    return (
        list(map(_key, cells)) == list(map(_key, headings))
        or (alone and cells[0].startswith(("#", "```")))
        or total is not None
    )


def read_shapes(path: Path, column_major: bool = False) -> list[Problem]:
    """Reads the distinct rows, in order. With `column_major`, each is taken as the arguments of a BLAS call."""
    text = read_input(path, LARGEST_FILE, "a table of shapes")
    if sum(1 for line in text.split("\n") if line.strip(", ;\t")) > MOST_ROWS + 1:
        raise BadInput(f"{path} has more than {MOST_ROWS:,} rows, the limit for a table of shapes: split it")
    try:
        (header_line, headings), *rows = _from_header_on(path, text)
    except csv.Error as error:
        raise BadInput(f"{path} is not a text table: {error}") from None
    header = [_key(heading) for heading in headings]
    while not headings[len(header) - 1]:
        header.pop()
    if twice := [name for name in SIZES + FLAGS if header.count(name) > 1]:
        raise BadInput(f"{path}, line {header_line}: two columns are named {twice[0]}")
    problems = []
    for line, cells in rows:
        if _is_no_shape(cells, headings):
            continue
        try:
            problems.append(_problem(header, cells, column_major))
        except BadInput as error:
            raise BadInput(f"{path}, line {line}: {error}") from None
    if not problems:
        raise BadInput(f"{path} has a header but no rows")
    return list(dict.fromkeys(problems))
