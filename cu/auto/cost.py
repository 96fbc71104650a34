"""The time that a candidate takes. `python -m results.fit_auto` measures costs.json, which has its constants."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from harness.plans import CU, Device, Problem, borrow, ceil_div, operands

candidates = borrow(CU / "auto" / "candidates.py", "candidates")
FITTED = json.loads(Path(__file__).with_name("costs.json").read_text(encoding="utf-8"))
MARGIN = 1.1  # for the error of a prediction
CUBLAS_SHARE = 0.8  # of the FMA ceiling, on a large product


class Work(NamedTuple):
    """What a candidate has to do on one problem. The fit puts an array in each field."""

    blocks: Any  # on the busiest SM
    waits: Any  # for each of those: 1 if it runs alone, less if others cover its waits for memory
    turns: Any  # of a block's loop, times how much slower this card's arithmetic is
    filled: Any  # the share of a tile that lies inside C
    unaligned_in: Any  # the share of a tile's lines whose rows are not aligned to 16 bytes
    unaligned_out: Any  # 1 if C's are not
    across: Any  # the share of a tile's lines whose neighbours in memory are not neighbours along K
    read: Any  # microseconds at the card's read rate: of A and B
    written: Any  # of C
    packed: Any  # of what a pack pass reads
    parts: Any  # of the partial sums
    is_cut: Any  # 1 if there are any


class Cost(NamedTuple):
    """Microseconds, or what a field of Work is weighted with."""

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


def microseconds(work: Work, cost: Cost) -> Any:
    ends = cost.setup + work.filled * (cost.store + cost.unaligned_out * work.unaligned_out)
    loop = work.turns * cost.turn * (1 + cost.unaligned_in * work.unaligned_in + cost.across * work.across)
    busiest = work.blocks * (1 + cost.idle * work.waits) * (ends + loop)
    memory = cost.read * work.read + cost.written * work.written
    other_passes = cost.packed * work.packed + cost.parts * work.parts + cost.second_pass * work.is_cut
    return cost.launch + (busiest**4 + memory**4) ** 0.25 + other_passes  # arithmetic and memory mostly overlap


def slowness(device: Device, ceiling: str) -> float:
    """How many times longer one SM takes than one of the card that was fitted.

    It is rounded to a power of the root of two, so that the noise of a measurement seldom changes a choice.
    """
    if ceiling not in device.ceilings:
        return 1.0
    ratio = (FITTED["ceilings"][ceiling] / FITTED["processors"]) / (device.ceilings[ceiling] / device.processors)
    return 2 ** (round(2 * math.log2(ratio)) / 2)


def works(problem: Problem, device: Device) -> Iterator[tuple[Any, int, Work]]:
    """Every candidate with every cut of K."""
    a_is_odd, b_is_odd, c_is_odd = (each.leading % 4 != 0 for each in problem.layouts.values())
    along_k, sms = operands(problem)[1], device.processors
    a_float = 4e-3 * slowness(device, "read") / (FITTED["ceilings"]["read"] / FITTED["processors"] * sms)
    a, b, c = (a_float * operand.elements for operand in problem.operands.values())
    arithmetic = {False: slowness(device, "fp32"), True: slowness(device, "split_mma")}

    for candidate in candidates(problem, device):
        (rows, cols), tiles, steps = candidate.tile, candidate.tiles(problem), ceil_div(problem.k, candidate.depth)
        filled = problem.batch * problem.m * problem.n / max(tiles * rows * cols, 1)
        odd = (a_is_odd * rows + b_is_odd * cols) / (rows + cols)
        across = 1 - (along_k["A_IS_ALONG_K"] * rows + along_k["B_IS_ALONG_K"] * cols) / (rows + cols)
        packs_small = candidate.macros.get("SMALL_IS_PACKED", 0)
        packed = a + b if candidate.kernel.startswith("split") else packs_small * min(a, b)
        for cut in sorted(candidate.cuts(problem, device)):
            turns: float
            if candidate.kernel != "one_pass":
                blocks = ceil_div(tiles * candidate.cluster * cut, sms)
                turns, parts = ceil_div(steps, cut), c * cut if cut > 1 else 0
            elif cut:
                rounds, left = divmod(tiles, sms // candidate.cluster)
                pieces = ceil_div(left * steps, cut) + (left if steps % cut else 0)
                blocks = rounds + (2 if steps % cut and left > 1 else 1)
                turns, parts = (rounds * steps + cut) / blocks, c * pieces / tiles
            else:
                blocks, turns, parts = ceil_div(tiles, sms // candidate.cluster), steps, 0
            waits = ceil_div(blocks, candidate.together) / max(blocks, 1)
            turns *= arithmetic[candidate.tensor_cores]
            yield (
                candidate,
                cut,
                Work(blocks, waits, turns, filled, odd, c_is_odd, across, a + b, c, packed, parts, parts > 0),
            )


COSTS = {name: Cost(*values) for name, values in FITTED["costs"].items()}


def fastest(problem: Problem, device: Device) -> tuple[Any, int, float]:
    """A candidate, its cut of K, and the microseconds that are predicted."""
    timed = (
        (candidate, cut, microseconds(work, COSTS[candidate.name])) for candidate, cut, work in works(problem, device)
    )
    return min(timed, key=lambda choice: choice[2])


def cublas_work(problem: Problem, device: Device) -> tuple[float, float, float]:
    """Microseconds at the card's ceilings, for the FMAs and for memory; and the members of a batch, for each SM."""
    side = 32 if problem.batch > 1 else 8  # its smallest tiles
    m, n = (ceil_div(size, side) * side for size in (problem.m, problem.n))
    scale = {
        name: slowness(device, name) * FITTED["processors"] / FITTED["ceilings"][name] / device.processors
        for name in ("fp32", "read")
    }
    arithmetic = 2e-3 * problem.batch * m * n * problem.k * scale["fp32"]
    return arithmetic, 1e-3 * problem.least_bytes * scale["read"], (problem.batch - 1) / device.processors


def cublas_microseconds(work: Any, cost: Any) -> Any:
    (arithmetic, memory, members), (launch, of_arithmetic, of_memory, of_member) = work, cost
    return launch + ((of_arithmetic * arithmetic) ** 2 + (of_memory * memory) ** 2 + (of_member * members) ** 2) ** 0.5


def beats_cublas(problem: Problem, device: Device) -> bool:
    """A doubt goes cuBLAS's way. Its fit is to middling shapes, so it is also granted the best that it does on large
    ones: its top share of the FMAs, and for a vector the whole read rate."""
    launch, of_arithmetic, of_memory, of_member = FITTED["cublas"]
    is_vector = problem.batch == 1 and min(problem.m, problem.n) == 1
    at_best = (launch, min(of_arithmetic, 1 / CUBLAS_SHARE), 1.0 if is_vector else of_memory, of_member)
    return MARGIN * fastest(problem, device)[2] < cublas_microseconds(cublas_work(problem, device), at_best)
