"""Picks the tile: a large one multiplies faster, but a small problem has too few of them to fill the card."""

from harness.data.device import Device
from harness.data.paths import SUPPORT
from harness.data.plan import EntryFinder, Macros, Pass, Plan, Pointer, ceil_div, output, strided
from harness.data.problem import Layout, Problem

# A tile's macros, and its relative speed on a busy H100.
TILES: tuple[tuple[Macros, float], ...] = (
    ({"BM": 128, "BN": 256, "TM": 16, "TN": 8}, 1.0),
    ({"BM": 256, "BN": 128, "TM": 16, "TN": 8}, 0.97),
    ({"BM": 64, "BN": 128, "TM": 8, "TN": 8}, 0.91),
)

# Unaligned rows slow the copies by a fifth. From this size up, an aligned copy of A and B costs less.
LEAST_TO_ALIGN = 1024


def best_tile(problem: Problem, device: Device) -> Macros:
    def busiest_processor(tile: Macros, speed: float) -> float:
        tiles = ceil_div(problem.m, tile["BM"]) * ceil_div(problem.n, tile["BN"])
        return ceil_div(tiles, device.processors) * tile["BM"] * tile["BN"] / speed

    return min(TILES, key=lambda choice: busiest_processor(*choice))[0]


def from_aligned_copies(problem: Problem, tile: Macros, entry: EntryFinder, names: str = "AB") -> Plan:
    align = entry("align", SUPPORT / "align.cu")
    passes, scratch, lines = [], {}, []
    layouts: Macros = {}
    for name, layout in (("A", problem.a), ("B", problem.b.transposed())):
        buffer = name
        if name in names:
            buffer, stride = f"aligned {name}", 4 * ceil_div(layout.rows, 4)
            passes.append(
                Pass(align, (align.tiles(layout.rows, layout.cols),), (strided(name, layout), Pointer(buffer), stride))
            )
            layout = Layout(stride, problem.k, 1, stride)
            scratch[buffer] = 4 * layout.span
        lines.append(strided(buffer, layout))
        layouts[f"{name}_IS_ALONG_K"] = int(layout.col_stride == 1)
    kernel = entry("matMultStrided", **tile, **layouts)
    return Plan((*passes, Pass(kernel, (kernel.tiles(problem.m, problem.n),), (*lines, output(problem)))), scratch)


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    tile = best_tile(problem, device)
    is_unaligned = any(max(layout.row_stride, layout.col_stride) % 4 for layout in (problem.a, problem.b))
    if is_unaligned and problem.alpha and min(problem.m, problem.n) >= LEAST_TO_ALIGN:
        return from_aligned_copies(problem, tile, entry)
    if problem != problem.packed():
        return from_aligned_copies(problem, tile, entry, "")
    kernel = entry("matMult", **tile)
    arguments = (Pointer("A"), Pointer("B"), Pointer("C"), float(problem.alpha), float(problem.beta))
    return Plan((Pass(kernel, (kernel.tiles(problem.m, problem.n),), (*arguments, problem.m, problem.n, problem.k)),))
