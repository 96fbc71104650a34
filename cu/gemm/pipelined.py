"""Picks the tile: a large one multiplies faster, but a small problem has too few of them to fill the card."""

from harness.data.device import Device
from harness.data.plan import EntryFinder, Macros, Pass, Plan, Pointer, ceil_div
from harness.data.problem import Problem

# A tile's macros, and its relative speed on a busy H100.
TILES: tuple[tuple[Macros, float], ...] = (
    ({"BM": 128, "BN": 256, "TM": 16, "TN": 8}, 1.0),
    ({"BM": 128, "BN": 128, "TM": 16, "TN": 8}, 0.97),
    ({"BM": 64, "BN": 128, "TM": 8, "TN": 8}, 0.85),
)


def best_tile(problem: Problem, device: Device) -> Macros:
    def busiest_processor(tile: Macros, speed: float) -> float:
        tiles = ceil_div(problem.m, tile["BM"]) * ceil_div(problem.n, tile["BN"])
        return ceil_div(tiles, device.processors) * tile["BM"] * tile["BN"] / speed

    return min(TILES, key=lambda choice: busiest_processor(*choice))[0]


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    kernel = entry("matMult", **best_tile(problem, device))
    arguments = (Pointer("A"), Pointer("B"), Pointer("C"), float(problem.alpha), float(problem.beta))
    return Plan((Pass(kernel, (kernel.tiles(problem.m, problem.n),), (*arguments, problem.m, problem.n, problem.k)),))
