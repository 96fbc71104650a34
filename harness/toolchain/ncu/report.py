"""Turns the pages of an .ncu-rep into profiles. No other module uses ncu's names for metrics."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.errors import Unavailable
from harness.model.profile import Direction, Frames, PassProfile, Space, Traffic
from harness.toolchain.listing import Listing, opcode
from harness.toolchain.ncu.tool import page
from harness.toolchain.occupancy import limiting
from harness.toolchain.source_lines import Access, by_line

# Counted for each instruction. The source page heads a column with either the name or the label.
_INSTRUCTION_METRICS = {
    "inst_executed": "Instructions Executed",
    "thread_inst_executed_true": "Predicated-On Thread Instructions Executed",
    "memory_l2_theoretical_sectors_global": "L2 Theoretical Sectors Global",
    "memory_l2_theoretical_sectors_global_ideal": "L2 Theoretical Sectors Global Ideal",
    "memory_l2_theoretical_sectors_local": "L2 Theoretical Sectors Local",
    "memory_l1_wavefronts_shared": "L1 Wavefronts Shared",
    "memory_l1_wavefronts_shared_ideal": "L1 Wavefronts Shared Ideal",
}
_TRANSACTIONS: dict[Space, str] = {
    "global": "memory_l2_theoretical_sectors_global",
    "local": "memory_l2_theoretical_sectors_local",
    "shared": "memory_l1_wavefronts_shared",
}
_LIMITS = {"registers": "registers", "shared memory": "shared_mem", "warp slots": "warps", "block slots": "blocks"}
_NO_WORK = ("U", "BRA", "EXIT")  # uniform and control instructions, whose predicate says nothing about idle lanes
_ACCESSES = ("LD", "ST", "ATOM", "RED")  # wgmma and barriers use shared memory too, but not lane by lane
_STALL = "smsp__pcsamp_warps_issue_stalled_"

SECTOR_COUNTERS = {
    name: f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum" for name, op in (("load", "ld"), ("store", "st"))
}
CONFLICT_COUNTERS = tuple(f"l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{op}.sum" for op in ("ld", "st"))

DRAM_COUNTERS = ("dram__bytes_read.sum", "dram__bytes_write.sum")
DRAM_COUNTERS_FROM_SM_120 = ("dram__bytes_op_read.sum", "dram__bytes_op_write.sum")

_METRICS = (
    "gpu__time_duration.sum",
    "l1tex__m_xbar2l1tex_read_bytes.sum",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "smsp__issue_active.avg.pct_of_peak_sustained_active",
    "group:smsp__pcsamp_warp_stall_reasons",
    *SECTOR_COUNTERS.values(),
    *CONFLICT_COUNTERS,
    *_INSTRUCTION_METRICS,
)

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Launch:
    name: str
    metrics: Mapping[str, float]
    instructions: Sequence[tuple[str, Mapping[str, float]]]  # opcode and counts


def _numbers(names: Sequence[str], cells: Sequence[str]) -> dict[str, float]:
    """Read the cells that hold a number. ncu writes n/a for a counter that the card lacks."""
    matches = (
        (name, re.match(r"[0-9][0-9,]*(\.[0-9]+)?(?=$| )", cell)) for name, cell in zip(names, cells, strict=False)
    )
    return {name: float(match[0].replace(",", "")) for name, match in matches if match}


def parse_launches(raw: Rows, source: Rows) -> list[Launch]:
    """Combine the raw page, in base units, with the source page of SASS."""
    names = {label: name for name, label in _INSTRUCTION_METRICS.items()}
    listings: list[list[tuple[str, Mapping[str, float]]]] = []
    heading: list[str] = []
    for row in filter(None, source):
        if row[0] == "Kernel Name":
            listings.append([])
        elif row[0] == "Address":
            heading = [names.get(cell, cell) for cell in row]
        elif row[0].startswith("0x") and listings:
            listings[-1].append((opcode(row[1]), _numbers(heading[2:], row[2:])))
    metrics = next((row for row in raw if "Kernel Name" in row), [])
    rows = [row for row in raw if len(row) == len(metrics) > 0 and row[0].isdigit()]
    if not rows or len(rows) != len(listings):
        raise Unavailable("ncu's report is not laid out as expected; Nsight Compute 2025.3 is known to work")
    return [
        Launch(row[metrics.index("Kernel Name")], _numbers(metrics, row), instructions)
        for row, instructions in zip(rows, listings, strict=True)
    ]


def raw_page(report: Path) -> Rows:
    return page(report, "raw", "--print-units=base", "--print-kernel-base=function")


def source_page(report: Path, launches: slice) -> Rows:
    """Read some of the launches. ncu takes about a second per launch, so a long report is best read in parts."""
    which = (f"--launch-skip={launches.start}", f"--launch-count={launches.stop - launches.start}")
    return page(report, "source", "--print-source=sass", f"--metrics={','.join(_INSTRUCTION_METRICS)}", *which)


def _width(name: str) -> int:
    """Return the bytes per lane that an instruction accesses."""
    base, *modifiers = name.split(".")
    if base in ("LDSM", "STSM"):
        return 4 * (int(modifiers[-1]) if modifiers[-1] in ("2", "4") else 1)
    bits = (int(word.lstrip("USF")) for word in modifiers if re.fullmatch(r"[USF]?(8|16|64|128|256)", word))
    return next(bits, 32) // 8


def _warps_and_lanes(counts: Mapping[str, float]) -> tuple[int, int]:
    """Count the active warps and lanes. A warp in which no lane's predicate holds makes no request."""
    lanes = int(counts.get("thread_inst_executed_true", 0))
    return min(int(counts.get("inst_executed", 0)), lanes), lanes


def _direction(name: str, space: Space) -> Direction:
    if name.startswith("LDGSTS") and space == "shared":
        return "copy"
    return "load" if name.startswith("LD") else "store"


def _accesses(launch: Launch, places: Sequence[Frames]) -> Iterator[Access]:
    for (name, counts), frames in zip(launch.instructions, places, strict=False):
        for space, metric in _TRANSACTIONS.items():
            if name.startswith(_ACCESSES) and (transactions := int(counts.get(metric, 0))):
                (warps, lanes), width = _warps_and_lanes(counts), _width(name)
                least = int(counts.get(f"{metric}_ideal", transactions))
                traffic = Traffic(min(warps, transactions), lanes, lanes * width, transactions, least)
                yield frames, space, _direction(name, space), width, traffic


def _places(launch: Launch, listing: Listing | None) -> list[Frames]:
    """Give each instruction its lines of source, but only if the listing matches the code that ran."""
    listed = listing.instructions if listing else ()
    ran = [name.partition(".")[0] for name, _ in launch.instructions]
    if [name.partition(".")[0] for name, _ in listed[: len(ran)]] == ran[: len(listed)]:
        return [frames for _, frames in listed] + [()] * len(ran)
    return [()] * len(ran)


def _stalls(metrics: Mapping[str, float]) -> dict[str, float]:
    samples = {
        name.removeprefix(_STALL): count
        for name, count in metrics.items()
        if name.startswith(_STALL) and not name.endswith("_not_issued") and name != f"{_STALL}selected"
    }
    shares = {name: round(count / sum(samples.values()), 3) for name, count in samples.items() if count}
    return dict(sorted(((name, share) for name, share in shares.items() if share >= 0.01), key=lambda item: -item[1]))


def metrics_for(arch: int) -> tuple[str, ...]:
    return (*_METRICS, *(DRAM_COUNTERS_FROM_SM_120 if arch >= 120 else DRAM_COUNTERS))


def pass_profile(launch: Launch, listing: Listing | None) -> PassProfile:
    """Summarise one launch. A library's kernel has no listing, and so no lines or spills."""
    metrics = launch.metrics

    def count(*names: str) -> int | None:
        return round(sum(metrics[name] for name in names)) if set(names) <= set(metrics) else None

    def scaled(name: str, unit: float) -> float | None:
        return metrics[name] / unit if name in metrics else None

    executed = [(name, *_warps_and_lanes(counts)) for name, counts in launch.instructions]
    warps = sum(warps for name, warps, _ in executed if not name.startswith(_NO_WORK))
    lanes = sum(lanes for name, _, lanes in executed if not name.startswith(_NO_WORK))
    limits = {name: blocks for name, key in _LIMITS.items() if (blocks := count(f"launch__occupancy_limit_{key}"))}
    return PassProfile(
        entry=launch.name,
        blocks=count("launch__grid_size") or 0,
        threads=count("launch__block_size") or 0,
        lines=by_line(_accesses(launch, _places(launch, listing))),
        active_lanes=lanes / warps if warps else None,
        registers=count("launch__registers_per_thread"),
        shared_bytes=count("launch__shared_mem_per_block_static", "launch__shared_mem_per_block_dynamic"),
        stack_bytes=listing.resources.stack_bytes if listing else None,
        spill_bytes=listing.resources.spill_bytes if listing else None,
        occupancy=scaled("sm__maximum_warps_per_active_cycle_pct", 100),
        limited_by=limiting(limits) if limits else "",
        ms=scaled("gpu__time_duration.sum", 1e6),
        dram_bytes=count(*(DRAM_COUNTERS if DRAM_COUNTERS[0] in metrics else DRAM_COUNTERS_FROM_SM_120)),
        l2_bytes=count("l1tex__m_xbar2l1tex_read_bytes.sum"),
        instructions=sum(int(counts.get("inst_executed", 0)) for _, counts in launch.instructions),
        ffma=sum(lanes for name, _, lanes in executed if name.partition(".")[0] == "FFMA"),
        achieved_occupancy=scaled("sm__warps_active.avg.pct_of_peak_sustained_active", 100),
        issue_share=scaled("smsp__issue_active.avg.pct_of_peak_sustained_active", 100),
        stalls=_stalls(metrics),
        counters={
            name: round(metrics[name]) for name in (*SECTOR_COUNTERS.values(), *CONFLICT_COUNTERS) if name in metrics
        },
    )
