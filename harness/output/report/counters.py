"""The few counters of a profile that explain a step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from harness.model.profile import LANES
from harness.model.result import Result
from harness.output.counters import STALLS
from harness.output.report.pictures.pool import name_of, size_of
from harness.output.report.tables import Table
from harness.output.table import Column, byte_count, number, significant

STALLS_SHOWN = 2


@dataclass(frozen=True)
class Counters:
    """Ratios from a profile. An FMA here is a warp's instruction that the problem needs. None means not counted."""

    sectors_per_load: float | None
    sectors_per_fma: float | None  # loaded
    wavefronts_per_fma: float | None  # of shared memory
    load_conflicts: float | None  # wavefronts over the fewest possible
    store_conflicts: float | None
    fma_share: float | None  # of all instructions
    issue_share: float | None
    registers: int | None
    occupancy: float | None  # achieved
    dram_bytes: int | None
    stalls: Mapping[str, float]

    @classmethod
    def of(cls, result: Result) -> "Counters | None":
        profile, fmas = result.details.profile, result.problem.multiply_adds / LANES
        if profile is None or not profile.passes or not fmas:
            return None
        loads, instructions, main = profile.total("global", "load"), profile.summed("instructions"), profile.main
        return cls(
            sectors_per_load=loads.per_request,
            sectors_per_fma=loads.transactions / fmas or None,
            wavefronts_per_fma=profile.total("shared").transactions / fmas or None,
            load_conflicts=profile.total("shared", "load").ways,
            store_conflicts=profile.total("shared", "store").ways,
            fma_share=fmas / instructions if instructions and not result.tensor_cores else None,
            issue_share=main.issue_share,
            registers=main.registers,
            occupancy=main.achieved_occupancy,
            dram_bytes=profile.dram_bytes,
            stalls=main.stalls,
        )


def _stalls(counters: Counters) -> str:
    """Names the commonest stalls. A warp that is `not_selected` is ready and only waits its turn, so it is left out."""
    waits = [
        f"{STALLS.get(reason, reason)} {share:.0%}"
        for reason, share in counters.stalls.items()
        if reason != "not_selected"
    ]
    return ", ".join(waits[:STALLS_SHOWN])


_LINES: dict[str, Callable[[Counters], str]] = {
    "sectors per load": lambda c: significant(c.sectors_per_load, 3),
    "sectors loaded per warp FMA": lambda c: significant(c.sectors_per_fma, 3),
    "shared wavefronts per warp FMA": lambda c: significant(c.wavefronts_per_fma, 3),
    "shared reads, wavefronts over ideal": lambda c: significant(c.load_conflicts, 3, "x"),
    "shared stores, wavefronts over ideal": lambda c: significant(c.store_conflicts, 3, "x"),
    "FMAs among instructions": lambda c: number(c.fma_share, ".0%"),
    "issue slots used": lambda c: number(c.issue_share, ".0%"),
    "registers per thread": lambda c: number(c.registers, "d"),
    "occupancy": lambda c: number(c.occupancy, ".0%"),
    "DRAM traffic": lambda c: byte_count(c.dram_bytes),
    "top stalls": _stalls,
}


def counted(results: Sequence[Result]) -> list[tuple[Result, Counters]]:
    return [(result, counters) for result in results if (counters := Counters.of(result))]


def counters_side_by_side(results: Sequence[Result]) -> Table:
    """Makes a table with one column per kernel, which suits two or three."""
    found = counted(results)
    sizes = list(dict.fromkeys(size_of(result) for result, _ in found))

    def column(result: Result, counters: Counters) -> Column[str]:
        return Column(
            name_of(result) + (f" at {size_of(result)}" if len(sizes) > 1 else ""), lambda line: _LINES[line](counters)
        )

    lines = [line for line, cell in _LINES.items() if any(cell(counters) for _, counters in found)]
    first: Column[str] = Column(f"counted at {', '.join(sizes)}", str, "left")
    return Table("Counters", lines, [first, *(column(*pair) for pair in found)])


def counters_table(results: Sequence[Result]) -> Table:
    """Makes a table with one row per kernel, which suits any number."""

    def column(line: str) -> Column[tuple[Result, Counters]]:
        return Column(line, lambda row: _LINES[line](row[1]))

    first: Column[tuple[Result, Counters]] = Column("kernel", lambda r: f"{name_of(r[0])} at {size_of(r[0])}", "left")
    return Table("Counters", counted(results), [first, *map(column, _LINES)])
