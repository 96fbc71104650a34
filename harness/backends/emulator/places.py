"""Chooses the line that a finding names, from the calls that led to it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from harness.errors import SourceLine
from harness.system.files import read_text

Lines = Mapping[int, Sequence[SourceLine]]  # each site's own line, then the calls that it was inlined into
_WRAPPER_LINES = 8  # the most that lie between the heading of a wrapper and its asm


def trail_of(sites: Iterable[int], lines: Lines) -> tuple[SourceLine, ...]:
    return tuple(_asm_around(line) or line for site in sites if site for line in lines[site])


def _texts_to(line: SourceLine) -> list[str]:
    return read_text(line.path).split("\n")[: line.number] if line.path.is_file() else []


def _asm_around(line: SourceLine) -> SourceLine | None:
    """Find the first line of the asm statement that this line is part of. With -G, nvcc names the last."""
    for number, text in reversed([*enumerate(_texts_to(line), start=1)]):
        if number < line.number and re.search(r"[;{}]\s*(//.*)?$", text):
            break
        if re.search(r"\b(asm|__asm__)\b", text):
            return SourceLine(line.path, number)
    return None


def _is_in_asm_wrapper(line: SourceLine) -> bool:
    """Say whether the line is part of an asm statement near the start of a device function."""
    texts = _texts_to(start)[-_WRAPPER_LINES - 1 :] if (start := _asm_around(line)) else []
    return re.findall(r"\b__(device|global)__\b", "\n".join(texts))[-1:] == ["device"]


def line_to_name(trail: Sequence[SourceLine], own_file: Path) -> SourceLine | None:
    """Choose the innermost line in the kernel's own file. A wrapper's asm is the same for all callers, so skip that."""
    callers = trail[1:] if len(trail) > 1 and _is_in_asm_wrapper(trail[0]) else trail
    return next((line for line in callers if line.path == own_file), callers[0] if callers else None)
