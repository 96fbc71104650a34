"""Describes A and B to the TMA unit. A matrix whose rows it cannot address is first copied to one with aligned rows."""

from collections.abc import Callable
from dataclasses import replace

from harness.plans import (
    CU,
    Device,
    EntryFinder,
    Macros,
    Pass,
    Plan,
    Problem,
    one_block_a_tile,
    output,
    tensor_map,
    with_aligned_copies,
    with_packed_copies,
)

BOX = 64  # as in half_boxes.cuh


def through_tma(
    problem: Problem, device: Device, entry: EntryFinder, mapped: str, product: Callable[[Problem], Pass]
) -> Plan:
    """`product` gets a problem in which the `mapped` matrices have aligned rows."""
    if problem.k == 0 or problem.alpha == 0:  # there is nothing to map, and any rung can scale C
        scale = entry("matMult", CU / "half" / "half_mma.cu")
        return with_packed_copies(replace(problem, k=0), entry, lambda packed: one_block_a_tile(scale, packed))
    return with_aligned_copies(problem, device, entry, lambda aligned: Plan((product(aligned),)), mapped)


def inputs(problem: Problem) -> tuple[tuple, Macros]:
    """Makes the tensor maps of A and B, and the macros that say which way each is stored."""
    maps = tuple(tensor_map(name, problem.operands[name], BOX, BOX) for name in "AB")
    return maps, {"A_IS_ALONG_K": int(problem.a.col_stride == 1), "B_IS_ALONG_K": int(problem.b.col_stride != 1)}


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    def product(aligned: Problem) -> Pass:
        maps, layout = inputs(aligned)
        kernel = entry("matMult", **layout)
        return Pass(kernel, (kernel.tiles(aligned.m, aligned.n),), (*maps, output(aligned), aligned.k))

    return through_tma(problem, device, entry, "AB", product)
