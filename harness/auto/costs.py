"""The constants of the cost model, whose formula is in native/cost.h. `python -m results.fit_auto` makes costs.json."""

import functools
from pathlib import Path
from typing import NamedTuple

import msgspec

COSTS_FILE = Path(__file__).with_name("costs.json")


class Work(NamedTuple):
    """The work that a candidate has to do on one problem."""

    blocks: float  # on the busiest SM
    waits: float  # per block: 1 if it runs alone, less if others cover its waits for memory
    turns: float  # of a block's loop, times how much slower this card's arithmetic is
    filled: float  # the share of a tile that lies inside C
    unaligned_in: float  # the share of a tile's lines whose rows are not aligned to 16 bytes
    unaligned_out: float  # 1 if C's are not
    across: float  # the share of a tile's lines whose neighbours in memory are not neighbours along K
    read: float  # microseconds at the card's read rate, for A and B
    written: float  # the same for C
    packed: float  # for what a pack pass reads
    parts: float  # for the partial sums
    is_cut: float  # 1 if there are any, and more if there are very many


class Cost(NamedTuple):
    """One candidate's constants: microseconds, or what the field of Work with that name is weighted with."""

    launch: float
    setup: float
    store: float
    turn: float
    idle: float
    unaligned_in: float
    unaligned_out: float
    across: float
    read: float
    written: float
    packed: float
    parts: float
    second_pass: float


class CublasCost(NamedTuple):
    """Microseconds per launch, weights of the times at the card's ceilings, and microseconds per member and SM."""

    launch: float
    arithmetic: float
    memory: float
    member: float


class Fit(msgspec.Struct, frozen=True, eq=False):
    """The contents of costs.json."""

    card: str
    processors: int
    ceilings: dict[str, float]
    cublas: CublasCost
    costs: dict[str, Cost]  # by the candidates' names


@functools.cache
def published_fit() -> Fit:
    return msgspec.json.decode(COSTS_FILE.read_bytes(), type=Fit)
