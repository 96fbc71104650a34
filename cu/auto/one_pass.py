"""The plan of `one_pass`, and the first argument of every kernel in this folder."""

from dataclasses import replace

import numpy as np

from harness.plans import CU, Device, EntryFinder, Macros, Pass, Plan, Pointer, Problem, ceil_div, epilogue, operands

GRANULE = 64  # as in granule.cuh
FEW_PIECES = 6  # a tile


def product_of(problem: Problem, buffer: str = "C") -> tuple[tuple, Macros]:
    """struct Product in product.cuh, and the macros that say which way A and B are stored."""
    lines, layout = operands(problem if problem.alpha else replace(problem, k=0))
    strides = (np.int64(operand.batch_stride) for operand in problem.operands.values())
    return (*lines, epilogue(problem, buffer), *strides, problem.batch), layout


def _packing(lines: tuple, count: int, steps: int, entry: EntryFinder) -> tuple[tuple, Plan]:
    """struct Packed for `count` lines, and the pass that fills it. The second operand of `pack` is empty."""
    bands, pointers = ceil_div(count, GRANULE), (Pointer("granules"), Pointer("scales"))
    packed, nothing = (*pointers, bands, steps), (*pointers, 0, steps)
    pack = Pass(
        entry("pack", CU / "split" / "pack.cu"), (bands * steps,), (lines, lines, packed, nothing), starts_early=True
    )
    return packed, Plan((pack,), {"granules": bands * steps * GRANULE * GRANULE * 4, "scales": bands * steps * 4})


def one_pass(macros: Macros, stretch: int, problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    """With a `stretch`, the last round of tiles is cut into that many steps a block: see stream_k.cuh."""
    product, layout = product_of(problem)
    steps = ceil_div(problem.k if problem.alpha else 0, GRANULE)
    second_pass = "sum_many_pieces" if steps > FEW_PIECES * stretch else "sum_few_pieces"
    kernel, total = (entry(name, CU / "auto" / "one_pass.cu", **macros, **layout) for name in ("one_pass", second_pass))
    tiles = problem.batch * kernel.tiles(problem.m, problem.n)
    at_once = device.processors // kernel.cluster_blocks
    cut = tiles % at_once if stretch and steps else 0
    clusters = max(min(tiles - cut, at_once), ceil_div(cut * steps, stretch) if cut else 0)
    schedule = (tiles, steps, tiles - cut, stretch)

    packed, before = (np.uint64(0), np.uint64(0), 0, 0), Plan()
    if macros["SMALL_IS_PACKED"]:
        small = (product[1], problem.n) if macros["LARGE_IS_A"] else (product[0], problem.m)
        packed, before = _packing(*small, steps, entry)
    passes = (
        Pass(
            kernel,
            (clusters * kernel.cluster_blocks,),
            (product, packed, schedule, Pointer("slots")),
            starts_early=True,
        ),
        Pass(total, (cut * total.tiles(*kernel.tile),), (product, schedule, Pointer("slots")), starts_early=True),
    )
    slots = cut + clusters if cut else 0
    return Plan((*before.steps, *passes), {**before.scratch, "slots": slots * kernel.tile[0] * kernel.tile[1] * 4})
