"""One colour and one marker per kernel. Every mark is also named in words, so colour is never the only cue."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

from harness.kernels.catalog import BASELINE, ladder_of
from harness.model.result import Result
from harness.operations.catalog import is_memory_bound

# Chosen to maximise the smallest distance in CAM02-UCS, in normal vision and with each kind of cone missing.
# Any two are at least 9 apart there, and neighbours 33.
_COLOURS = (
    *("663333", "88CCEE", "D55E00", "4477AA", "EE8866", "77AADD", "332288"),
    *("009988", "BBCC33", "7B3FE4", "8A4B08", "FFAABB", "AA3377", "AAAA00"),
)
_MARKERS = "os^DvPX<>hp"  # their number shares no factor with the number of colours


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str


def _first_slot(result: Result) -> int:
    """Each ladder goes through the colours once, with markers of its own."""
    return len(_COLOURS) * (2 if ladder_of(result.kernel) == "portable" else is_memory_bound(result.op))


def styles_for(results: Iterable[Result]) -> dict[str, Style]:
    """Assigns styles. A rung's follows from its place, so it is the same in every report unless already taken."""
    places = {r.kernel: r.place and r.place + _first_slot(r) for r in results if r.kernel != BASELINE}
    slots: dict[str, int] = {}
    for kernel, place in places.items():
        if place and place - 1 not in slots.values():
            slots[kernel] = place - 1
    free = (slot for slot in itertools.count(len(_COLOURS) - 1) if slot not in slots.values())
    slots |= {kernel: next(free) for kernel in places if kernel not in slots}
    styles = {
        kernel: Style(f"#{_COLOURS[slot % len(_COLOURS)]}", _MARKERS[slot % len(_MARKERS)])
        for kernel, slot in slots.items()
    }
    return {**styles, BASELINE: Style("#555555", "*")}
