"""Reads the inlined calls from the DWARF sections of PTX. With -G, nvcc states them only there, and not in `.loc`."""

import re
from typing import NamedTuple

# The abbreviation of a DW_TAG_inlined_subroutine: its origin, two addresses, a file, and a line of one or two bytes.
_ABBREVIATION = re.compile(r" (\d+) 29 [01] 49 \d+ 17 1 18 1 88 11 89 (11|5)\b")
_ENTRY = re.compile(r"\.b8 (\d+)\s+\.b32 \S+\s+\.b64 (\S+)\s+\.b64 (\S+)(?=\s+\.b8 (\d+)\s+\.b8 (\d+)\s+\.b8 (\d+))")
_TWO_BYTES = "5"  # DW_FORM_data2


class InlinedCall(NamedTuple):
    end: str  # the label after its code
    file: int
    line: int


def inlined_calls(sections: str) -> dict[str, list[InlinedCall]]:
    """Map each label to the calls whose code starts there, the outermost first."""
    abbreviations = sections.partition(".debug_abbrev")[2].partition("}")[0]
    line_forms = dict(_ABBREVIATION.findall(re.sub(r"\s*\.b8\s+", " ", abbreviations)))
    calls: dict[str, list[InlinedCall]] = {}
    for code, start, end, file, low, high in _ENTRY.findall(sections):
        if code in line_forms and start != end:
            line = int(low) + (256 * int(high) if line_forms[code] == _TWO_BYTES else 0)
            calls.setdefault(start, []).append(InlinedCall(end, int(file), line))
    return calls
