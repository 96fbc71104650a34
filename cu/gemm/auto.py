"""Lists the kernels that can solve a problem on this card, and takes the one that the cost model puts first."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.plans import (
    CU,
    Device,
    Entry,
    EntryFinder,
    Macros,
    Pass,
    Plan,
    Problem,
    borrow,
    ceil_div,
    operands,
    output,
    read_declaration,
    with_packed_copies,
)

in_slices = borrow(CU / "auto" / "sum_slices.py", "in_slices")


@dataclass(frozen=True)
class Candidate:
    """A kernel and its tile. The times are a block's, in microseconds, fitted to runs on an H100."""

    kernel: str
    macros: Macros
    tile: tuple[int, int]  # rows and columns of C
    depth: int  # along K, a turn of its loop
    setup: float
    turn: float
    together: int = 1  # blocks that a processor runs at a time
    idle: float = 0.0  # how long such a round of blocks waits for memory, in blocks' times
    tensor_cores: bool = True


LAUNCH_US, LATER_PASS_US = 1.3, 2.1
BYTES_A_US = 22_400  # of memory, for each processor
PARTS_COST = 2.8  # a slice's C is written, and read again
SHALLOW_K = 128
SLICEABLE = ("thin", "direct", "narrow")
LONGEST_STRIDE = 2**25  # panel.cuh keeps offsets within a tile in an int

# What rows that are not aligned to 16 bytes add: a share of a turn for A and B, and a time for each 64 x 64 of C.
UNALIGNED_READS = {"thin": 0.27, "direct": 0.28, "narrow": 0.49, "pipelined": 0.12}
UNALIGNED_WRITES_US = {"pipelined": 0.32, "split_fp16_wgmma": 0.34, "split_fp16_mma": 0.34}

# How many times longer than on an H100 a processor takes, on its CUDA cores and on its tensor cores. These follow
# from NVIDIA's peak rates, not from runs. Cards not listed count as GeForce.
SLOWNESS = {80: (2.0, 1.2), 90: (1.0, 1.0), 100: (1.0, 1.0)}
GEFORCE = (1.0, 4.0)


def _thin(problem: Problem) -> Iterator[Candidate]:
    few, large = (1 if min(problem.m, problem.n) == 1 else 4), max(problem.m, problem.n)
    large_is_a = problem.m > problem.n
    along_k = operands(problem)[1]["A_IS_ALONG_K" if large_is_a else "B_IS_ALONG_K"]
    is_vast = large > 2048 or (large > 16 and large * problem.k > 2**23)
    for groups, threads, setup, turn, idle in {
        1: ((2, 256, 0.29, 0.28, 1.3), (2, 1024, 0.84, 0.93, 0), (8, 512, 0.54, 0.46, 0.3), (32, 256, 0.17, 0.24, 1.5)),
        4: ((2, 256, 0.27, 0.46, 1.1), (2, 1024, 0.11, 2.54, 0), (8, 512, 0.10, 0.65, 1.1), (32, 256, 0.20, 0.38, 1.5)),
    }[few]:
        depth = 4 * threads // groups
        # Memory is slow to deliver short runs: a warp's are short along K with many groups, and across it with few.
        if (groups > 2 and problem.k > depth) if along_k else (groups == 2 and is_vast):
            continue
        macros = {"FEW": few, "GROUPS": groups, "THREADS": threads, "LARGE_IS_A": int(large_is_a)}
        tile = (4 * groups, few) if large_is_a else (few, 4 * groups)
        yield Candidate("thin", macros, tile, depth, setup, turn, 1024 // threads, idle, tensor_cores=False)


def _direct() -> Iterator[Candidate]:
    for rows, cols, warps, together, setup, turn, idle in (
        (16, 16, 16, 1, 0.82, 0.86, 0),
        (16, 16, 4, 4, 0.045, 0.044, 12.6),
        (16, 32, 16, 1, 0.87, 1.13, 0),
        (16, 32, 8, 2, 0.20, 0.21, 2.8),
        (16, 32, 4, 4, 0.105, 0.098, 5.7),
        (16, 32, 2, 8, 0.089, 0.061, 8.4),
        (32, 16, 16, 1, 0.88, 1.11, 0),
        (32, 32, 8, 1, 1.06, 0.93, 0),
        (32, 32, 4, 3, 0.24, 0.167, 3.3),
        (32, 64, 8, 1, 1.47, 1.48, 0),
        (64, 32, 8, 1, 1.53, 1.31, 0),
    ):
        macros = {"BM": rows, "BN": cols, "WARPS": warps, "MIN_BLOCKS": together}
        yield Candidate("direct", macros, (rows, cols), 16 * warps, setup, turn, together, idle)


def _narrow(problem: Problem) -> Iterator[Candidate]:
    large_is_a = problem.m > problem.n
    for small, setup, turn in ((32, 1.2, 1.28), (64, 1.8, 1.68)):
        tile = (128, small) if large_is_a else (small, 128)
        yield Candidate("narrow", {"SMALL": small, "LARGE_IS_A": int(large_is_a)}, tile, 64, setup, turn)


def candidates(problem: Problem, device: Device) -> Iterator[Candidate]:
    """Rungs have no macros here: their own plans pick among the tiles listed."""
    if min(problem.m, problem.n) <= 4:
        yield from _thin(problem)
    if problem.k <= SHALLOW_K:
        yield Candidate("shallow", {}, (32, 128), 4, 0.37, 0.073, 5, 1.9, tensor_cores=False)
    if not device.supports("sm_80"):
        yield Candidate("double_buffered", {}, (128, 128), 16, 2.0, 1.4, tensor_cores=False)
        return
    if min(problem.m, problem.n) >= 64:  # with fewer, it can take several times what the model says
        yield Candidate("pipelined", {}, (64, 128), 8, 1.04, 0.213, 3, 1.07, tensor_cores=False)
    is_hopper = device.supports("sm_90a")
    if is_hopper:
        yield Candidate("split_fp16_wgmma", {}, (128, 64), 64, 2.4, 0.51)
        yield Candidate("split_fp16_wgmma", {}, (128, 128), 64, 4.6, 0.92)
    else:
        yield Candidate("split_fp16_mma", {}, (128, 128), 64, 4.0, 2.2)
    if max(problem.a.leading, problem.b.leading) < LONGEST_STRIDE:
        yield from _direct()
        yield from _narrow(problem) if is_hopper else ()


def _tiles(candidate: Candidate, problem: Problem) -> int:
    return ceil_div(problem.m, candidate.tile[0]) * ceil_div(problem.n, candidate.tile[1])


def slicings(candidate: Candidate, problem: Problem, device: Device) -> set[int]:
    """K stays whole, or is cut so that each processor gets a block or a few."""
    blocks = [each * device.processors for each in (1, 2, candidate.together) if candidate.kernel in SLICEABLE]
    return {1, *(max(1, min(count // _tiles(candidate, problem), problem.k // candidate.depth)) for count in blocks)}


@functools.lru_cache(maxsize=1)  # every candidate asks
def _unaligned(problem: Problem) -> tuple[bool, ...]:
    return tuple(layout.leading % 4 != 0 for layout in problem.layouts.values())


def _block_microseconds(candidate: Candidate, slices: int, problem: Problem, device: Device) -> float:
    a, b, c = _unaligned(problem)
    rows, cols = candidate.tile
    setup = candidate.setup + UNALIGNED_WRITES_US.get(candidate.kernel, 0) * c * rows * cols / 64**2
    turn = candidate.turn * (1 + UNALIGNED_READS.get(candidate.kernel, 0) * (a * rows + b * cols) / (rows + cols))
    slowness = SLOWNESS.get(device.arch or 90, GEFORCE)[candidate.tensor_cores]
    return setup + ceil_div(problem.k, candidate.depth * slices) * turn * slowness


def microseconds(candidate: Candidate, slices: int, problem: Problem, device: Device) -> float:
    blocks = ceil_div(_tiles(candidate, problem) * slices, device.processors)  # on the busiest processor
    load = blocks + ceil_div(blocks, candidate.together) * candidate.idle
    work = load * _block_microseconds(candidate, slices, problem, device)

    a_float = 4 / (BYTES_A_US * device.processors)
    inputs, c = (problem.m + problem.n) * problem.k * a_float, problem.m * problem.n * a_float
    other_passes = LATER_PASS_US + PARTS_COST * slices * c if slices > 1 else 0
    if candidate.kernel.startswith("split"):  # pack reads and writes the inputs; repair only starts
        inputs, other_passes = 0, 2 * inputs + 2 * LATER_PASS_US
    return LAUNCH_US + (work**4 + (inputs + c) ** 4) ** 0.25 + other_passes  # work and memory mostly overlap


def choose(problem: Problem, device: Device) -> tuple[Candidate, int]:
    """A kernel, and the number of slices of K."""
    choices = [
        (one, slices) for one in candidates(problem, device) for slices in sorted(slicings(one, problem, device))
    ]
    return min(choices, key=lambda choice: microseconds(choice[0], choice[1], problem, device))


def _plan_of_rung(path: Path, problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    def its_entry(name: str, file: Path | None = None, **defines: Any) -> Entry:
        return entry(name, file or path, **defines)

    its_plan = borrow(path.with_suffix(".py"), "plan")
    if read_declaration(path).takes_strides:
        return its_plan(problem, device, its_entry)
    return with_packed_copies(problem, entry, lambda packed: its_plan(packed, device, its_entry))


def plan_of(candidate: Candidate, slices: int, problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    if (rung := CU / "gemm" / f"{candidate.kernel}.cu").exists():
        return _plan_of_rung(rung, problem, device, entry)
    lines, layout = operands(problem)
    kernel = entry(candidate.kernel, CU / "auto" / f"{candidate.kernel}.cu", **candidate.macros, **layout)
    grid = (kernel.tiles(problem.m, problem.n), slices)
    return in_slices(lambda target, part: Pass(kernel, grid, (*lines, output(part, target))), slices, problem, entry)


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    if problem.n == 1 and all(layout.is_packed for layout in problem.layouts.values()):
        return _plan_of_rung(CU / "gemv" / "gemv_vectorized.cu", problem, device, entry)
    return plan_of(*choose(problem, device), problem, device, entry)
