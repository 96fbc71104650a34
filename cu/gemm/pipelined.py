"""Picks the tile: a large one multiplies faster, but a small problem has too few of them to fill the card."""

from harness.plans import (
    SUPPORT,
    Device,
    EntryFinder,
    Layout,
    Macros,
    Pass,
    Plan,
    Pointer,
    Problem,
    ceil_div,
    epilogue,
    one_block_a_tile,
    operands,
    strided,
)

# A tile's macros, and its relative speed on a busy H100.
SMALL: Macros = {"BM": 64, "BN": 128, "TM": 8, "TN": 8}
TILES: tuple[tuple[Macros, float], ...] = (
    ({"BM": 128, "BN": 256, "TM": 16, "TN": 8}, 1.0),
    ({"BM": 256, "BN": 128, "TM": 16, "TN": 8}, 0.97),
    (SMALL, 0.91),
)
SHORT_K = 256  # up to here storing C takes much of the time, and only small tiles overlap that with the loop

# Unaligned rows slow the copies by a fifth. With both sides of C this long, aligned copies of A and B cost less.
LEAST_TO_ALIGN = 1024


def best_tile(problem: Problem, device: Device) -> Macros:
    def busiest_processor(tile: Macros, speed: float) -> float:
        tiles = ceil_div(problem.m, tile["BM"]) * ceil_div(problem.n, tile["BN"])
        return ceil_div(tiles, device.processors) * tile["BM"] * tile["BN"] / speed

    return SMALL if problem.k <= SHORT_K else min(TILES, key=lambda choice: busiest_processor(*choice))[0]


def _from_aligned_copies(problem: Problem, tile: Macros, entry: EntryFinder) -> Plan:
    align = entry("align", SUPPORT / "align.cu")
    passes, scratch, copies = [], {}, []
    for name, lines in (("A", problem.a), ("B", problem.b.transposed())):
        buffer, stride = f"aligned {name}", 4 * ceil_div(lines.rows, 4)
        arguments = (strided(name, lines), Pointer(buffer), stride)
        passes.append(Pass(align, (align.tiles(lines.rows, lines.cols),), arguments))
        copies.append(strided(buffer, Layout(stride, problem.k, 1, stride)))
        scratch[buffer] = 4 * stride * problem.k
    kernel = entry("matMultStrided", **tile, A_IS_ALONG_K=0, B_IS_ALONG_K=0)
    return Plan(
        (*passes, Pass(kernel, (kernel.tiles(problem.m, problem.n),), (*copies, epilogue(problem)), starts_early=True)),
        scratch,
    )


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    tile = best_tile(problem, device)
    is_unaligned = any(layout.leading % 4 for layout in (problem.a, problem.b))
    if is_unaligned and problem.alpha and min(problem.m, problem.n) >= LEAST_TO_ALIGN and problem.k > SHORT_K:
        return _from_aligned_copies(problem, tile, entry)
    if not problem.bias and all(layout.is_packed for layout in problem.layouts.values()):
        return one_block_a_tile(entry("matMult", **tile), problem)
    lines, layout = operands(problem)
    kernel = entry("matMultStrided", **tile, **layout)
    return Plan((Pass(kernel, (kernel.tiles(problem.m, problem.n),), (*lines, epilogue(problem)), starts_early=True),))
