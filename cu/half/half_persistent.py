"""One block per SM, with the tile that leaves the busiest SM the least to do. C has a tensor map too."""

from harness.plans import CU, Device, EntryFinder, Macros, Pass, Plan, Problem, borrow, ceil_div, output, tensor_map

through_tma, inputs = (borrow(CU / "half" / "half_wgmma.py", name) for name in ("through_tma", "inputs"))

BM, BOX, WARP_ROWS = 128, 64, 16

# Columns of a tile, and the time that it takes on an H100 relative to the first. A narrow tile takes the last's.
TIMES = {256: 1.0, 192: 0.85, 128: 0.55, 64: 0.45}
LINE = 64  # elements in a line of the L2
MANY_ROUNDS = 8


def tile_counts(problem: Problem, tile: Macros) -> tuple[int, int]:
    """Counts the tiles of clusters: the wide ones, and the narrow ones in a last column that one box covers."""
    rows = ceil_div(problem.m, BM * tile["CLUSTER"])
    wide = rows * ceil_div(max(problem.n - BOX, 0), tile["BN"])
    return wide, rows * ceil_div(problem.n, tile["BN"]) - wide


def busiest_processor(problem: Problem, device: Device, tile: Macros) -> float:
    (wide, narrow), clusters, time = tile_counts(problem, tile), device.processors // tile["CLUSTER"], TIMES[tile["BN"]]
    idle = -wide % clusters  # in the last wide round, where they take narrow tiles
    return (
        ceil_div(wide, clusters) * time
        + ceil_div(max(0, narrow - idle * int(time / TIMES[BOX])), clusters) * TIMES[BOX]
    )


def best_tile(problem: Problem, device: Device) -> Macros:
    """A cluster's blocks wait for each other, so it pays only where the L2 is the limit: on a long run, or where the
    rows of a box straddle its lines."""
    straddles = any(each.leading % LINE for each in (problem.a, problem.b))
    is_long = ceil_div(problem.m, BM) * ceil_div(problem.n, 256) > MANY_ROUNDS * device.processors
    cluster = 2 if (straddles or is_long) and problem.m > BM else 1
    tiles = ({"BN": cols, "CLUSTER": cluster} for cols in TIMES)
    return min(tiles, key=lambda tile: busiest_processor(problem, device, tile))


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    def product(aligned: Problem) -> Pass:
        maps, layout = inputs(aligned)
        kernel = entry("matMult", **best_tile(aligned, device), **layout)
        wide, narrow = tile_counts(aligned, {"BN": kernel.tile[1], "CLUSTER": kernel.cluster_blocks})
        clusters = min(wide + narrow, device.processors // kernel.cluster_blocks)
        if not narrow:  # an SM that would not save a round only draws power
            clusters = ceil_div(wide, ceil_div(wide, clusters))
        arguments = (*maps, tensor_map("C", aligned.operands["C"], WARP_ROWS, BOX), output(aligned), aligned.k)
        return Pass(kernel, (clusters * kernel.cluster_blocks,), arguments, starts_early=True)

    return through_tma(problem, device, entry, "ABC", product)
