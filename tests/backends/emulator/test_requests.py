from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.backends.emulator.requests import sectors, wavefronts

RECORDED = Path(__file__).parents[2] / "recorded" / "ncu" / "wavefronts.txt"


def lanes(place, width):
    return [width * place(lane) for lane in range(32)]


@pytest.mark.parametrize(
    ("place", "width", "expected"),
    [
        (lambda lane: lane, 4, (4, 4)),
        (lambda lane: lane + 1, 4, (5, 4)),
        (lambda lane: 0, 4, (1, 1)),
        (lambda lane: 1024 * lane, 4, (32, 4)),
        (lambda lane: lane, 16, (16, 16)),
        (lambda lane: 2 * lane, 16, (32, 16)),
    ],
)
def test_sectors(place, width, expected):
    assert sectors(lanes(place, width), width) == expected


@pytest.mark.parametrize(
    ("place", "width", "is_store", "expected"),
    [
        (lambda lane: lane, 4, False, (1, 1)),
        (lambda lane: 7, 4, False, (1, 1)),  # a broadcast
        (lambda lane: 32 * lane, 4, False, (32, 1)),
        (lambda lane: 33 * lane, 4, False, (1, 1)),
        (lambda lane: lane // 4, 1, False, (1, 1)),  # bytes of one word
        (lambda lane: lane, 8, False, (2, 2)),
        (lambda lane: lane, 16, False, (4, 4)),
        (lambda lane: 2 * lane, 16, False, (8, 4)),
        (lambda lane: lane // 2, 16, False, (2, 2)),
        (lambda lane: lane // 2, 16, True, (4, 4)),
    ],
)
def test_wavefronts(place, width, is_store, expected):
    assert wavefronts(lanes(place, width), width, is_store) == expected


def test_wavefronts_are_those_that_ncu_counted():
    compared, differing = 0, []
    for line in RECORDED.read_text().splitlines()[2:]:
        places, counts = (part.split() for part in line.split("|"))
        kinds = [(width, is_store) for width in (4, 8, 16) for is_store in (False, True)]
        for (width, is_store), count in zip(kinds, counts, strict=True):
            addresses = [None if place == "." else int(place) * width for place in places]
            compared += 1
            if wavefronts(addresses, width, is_store) != tuple(map(int, count.split("/"))):
                differing.append((width, is_store, "." in places))
    assert (compared, differing) == (348, [(16, False, True)] * 2)  # both with idle lanes, and off by one


@given(st.lists(st.none() | st.integers(0, 500), min_size=32, max_size=32), st.sampled_from([4, 8, 16]), st.booleans())
def test_moving_a_request_by_whole_lines_changes_nothing(places, width, is_store):
    """The C++ half relies on this when it counts requests of one shape together."""
    here, there = ([None if place is None else place * width + by for place in places] for by in (0, -1280))
    assert sectors(here, width) == sectors(there, width)
    assert wavefronts(here, width, is_store) == wavefronts(there, width, is_store)
