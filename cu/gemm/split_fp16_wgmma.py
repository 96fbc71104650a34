"""Pack, multiply with at most one block per SM, repair."""

from harness.plans import CU, Device, EntryFinder, Macros, Plan, Problem, borrow, ceil_div

around = borrow(CU / "split" / "passes.py", "around")

# A tile's macros, and the time it takes on an H100 relative to the first.
TILES: tuple[tuple[Macros, float], ...] = (
    ({"BN": 128, "CLUSTER": 2}, 1.0),
    ({"BN": 128, "CLUSTER": 1}, 1.03),
    ({"BN": 64, "CLUSTER": 1}, 0.65),
)
BM = 128


def busiest_processor(problem: Problem, device: Device, tile: Macros, time: float) -> float:
    tiles = ceil_div(problem.m, BM * tile["CLUSTER"]) * ceil_div(problem.n, tile["BN"])
    return ceil_div(tiles, device.processors // tile["CLUSTER"]) * time


def best_tile(problem: Problem, device: Device) -> Macros:
    return min(TILES, key=lambda choice: busiest_processor(problem, device, *choice))[0]


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    product = entry("matMult", **best_tile(problem, device))
    cluster = product.cluster_blocks
    tiles = product.tiles(ceil_div(problem.m, cluster), problem.n)
    clusters = ceil_div(tiles, ceil_div(tiles, device.processors // cluster))  # no more than the rounds need
    return around(product, clusters * cluster, problem, device, entry, starts_early=True)
