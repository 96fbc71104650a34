"""One block an SM, with the tile that leaves the busiest SM the least to do. C has a tensor map too."""

from harness.plans import CU, Device, EntryFinder, Macros, Pass, Plan, Problem, borrow, ceil_div, output, tensor_map

through_tma, inputs = (borrow(CU / "half" / "half_wgmma.py", name) for name in ("through_tma", "inputs"))

BM, BOX, WARP_ROWS = 128, 64, 16

# A tile's macros, and the time it takes on an H100 relative to the first.
TILES: tuple[tuple[Macros, float], ...] = (
    ({"BN": 256, "CLUSTER": 2}, 1.0),
    ({"BN": 256, "CLUSTER": 1}, 1.03),
    ({"BN": 192, "CLUSTER": 2}, 0.79),
    ({"BN": 128, "CLUSTER": 1}, 0.58),
    ({"BN": 64, "CLUSTER": 1}, 0.38),
)
NARROW_TIME = 0.38  # of a tile in the last column, if one box covers it


def busiest_processor(problem: Problem, device: Device, tile: Macros, time: float) -> float:
    rows, clusters = ceil_div(problem.m, BM * tile["CLUSTER"]), device.processors // tile["CLUSTER"]
    wide = rows * ceil_div(max(problem.n - BOX, 0), tile["BN"])
    narrow = rows * ceil_div(problem.n, tile["BN"]) - wide
    left_over = max(0, narrow - -wide % clusters * int(time / NARROW_TIME))  # of those that fill the last wide round
    return ceil_div(wide, clusters) * time + ceil_div(left_over, clusters) * NARROW_TIME


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    tile, _ = min(TILES, key=lambda choice: busiest_processor(problem, device, *choice))

    def product(aligned: Problem) -> Pass:
        maps, layout = inputs(aligned)
        kernel = entry("matMult", **tile, **layout)
        cluster = kernel.cluster_blocks
        clusters = min(kernel.tiles(ceil_div(aligned.m, cluster), aligned.n), device.processors // cluster)
        arguments = (*maps, tensor_map("C", aligned.operands["C"], WARP_ROWS, BOX), output(aligned), aligned.k)
        return Pass(kernel, (clusters * cluster,), arguments, starts_early=True)

    return through_tma(problem, device, entry, "ABC", product)
