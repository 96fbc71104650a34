"""What was counted of one kernel, by ncu or by the emulator. documents/reference/profile.md describes each field."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Literal

Space = Literal["global", "shared", "local"]
Direction = Literal["load", "store", "copy"]  # a copy is what ncu sees of cp.async in shared memory
Frames = Sequence[tuple[Path, int]]  # an access's own file and line, then the calls that it was inlined into

LANES = 32
SECTOR_BYTES = 32
AND = " and "
BULK = 0  # the width of a bulk copy, which belongs to no lane


@dataclass(frozen=True)
class Traffic:
    requests: int = 0  # one per warp and instruction
    lanes: int = 0  # the lanes that took part in those requests
    nbytes: int = 0  # the bytes that those lanes asked for
    transactions: int = 0  # sectors of global or local memory; wavefronts of shared memory
    least: int = 0  # the transactions that the same data would need in its best layout

    def __add__(self, other: "Traffic") -> "Traffic":
        return Traffic(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def times(self, factor: float) -> "Traffic":
        return Traffic(*(round(factor * count) for count in astuple(self)))

    @property
    def excess(self) -> int:
        """The transactions beyond the least. In shared memory, these are the bank conflicts."""
        return max(0, self.transactions - self.least)

    @property
    def per_request(self) -> float | None:
        return self.transactions / self.requests if self.requests else None

    @property
    def ways(self) -> float | None:
        """Transactions per transaction needed: 1 where nothing is wasted, and 2 for a two-way conflict."""
        return self.transactions / self.least if self.least else None


@dataclass(frozen=True)
class Line:
    """The accesses of one kind that one line of source makes."""

    file: str | None
    line: int | None
    code: str
    space: Space
    direction: Direction
    width: int  # bytes per lane
    traffic: Traffic


def total(lines: Iterable[Line]) -> Traffic:
    return sum((line.traffic for line in lines), Traffic())


@dataclass(frozen=True)
class Technique:
    """What a kernel's PTX shows of how it works."""

    tensor_cores: bool
    matrix_loads: bool  # ldmatrix, or WMMA's loads from shared memory
    serial_copies: bool  # it waits for every copy into shared memory before it starts another product


@dataclass(frozen=True)
class PassProfile:
    """One launch. None means not counted."""

    entry: str
    blocks: int
    threads: int  # per block
    lines: tuple[Line, ...] = ()
    sampled_blocks: int | None = None  # the blocks that the emulator ran; the counts are scaled up to all
    active_lanes: float | None = None  # of 32, on average

    registers: int | None = None
    shared_bytes: int | None = None
    stack_bytes: int | None = None
    spill_bytes: int | None = None
    occupancy: float | None = None  # the most that the resources allow
    limited_by: str = ""  # the names of the resources that run out first, joined by AND

    ms: float | None = None  # under ncu, which starts each launch on empty caches
    dram_bytes: int | None = None
    l2_bytes: int | None = None  # from L2 to the SMs
    instructions: int | None = None  # counted per warp
    ffma: int | None = None  # counted per thread
    achieved_occupancy: float | None = None
    issue_share: float | None = None  # the share of issue slots that the schedulers used
    stalls: Mapping[str, float] = field(default_factory=dict)  # shares of the stalled time, the largest first
    counters: Mapping[str, int] = field(default_factory=dict)  # a few of the hardware's own, by ncu's names
    technique: Technique | None = None  # read only for 16-bit operands

    @property
    def limiting_resources(self) -> list[str]:
        return self.limited_by.split(AND)


@dataclass(frozen=True)
class Profile:
    counted_by: Literal["ncu", "emulator", ""]
    processors: int  # of the card, or of the card that the emulator planned for
    passes: tuple[PassProfile, ...]
    note: str = ""  # why ncu's counters are missing
    report: str | None = None  # the .ncu-rep
    launch_ms: float | None = None  # of an empty kernel
    streams: int | None = None
    host_to_host_ms: float | None = None  # on so many streams

    @property
    def main(self) -> PassProfile:
        """The pass that takes longest; without times, the one that moves most, or else has most threads."""
        return max(
            self.passes, key=lambda p: (p.ms or 0, total(p.lines).nbytes, p.registers or 0, p.blocks * p.threads)
        )

    def lines(self, space: Space | None = None, direction: Direction | None = None) -> list[Line]:
        everything = (line for each in self.passes for line in each.lines)
        return [line for line in everything if space in (None, line.space) and direction in (None, line.direction)]

    def total(self, space: Space, direction: Direction | None = None) -> Traffic:
        return total(self.lines(space, direction))

    def summed(self, name: str) -> int | None:
        """Add up one field over all passes. Return None if any pass lacks it."""
        counts = [getattr(each, name) for each in self.passes]
        return None if None in counts else sum(counts)

    @property
    def dram_bytes(self) -> int | None:
        return self.summed("dram_bytes")

    @property
    def ffma(self) -> int | None:
        return self.summed("ffma")

    @property
    def global_bytes(self) -> int:
        """The bytes of the whole sectors that were loaded and stored. Caches serve many of them."""
        return self.loaded_bytes + SECTOR_BYTES * self.total("global", "store").transactions

    @property
    def loaded_bytes(self) -> int:
        """The bytes loaded. ncu's sectors leave out bulk copies, which show only in what L2 sends."""
        return max(SECTOR_BYTES * self.total("global", "load").transactions, self.summed("l2_bytes") or 0)
