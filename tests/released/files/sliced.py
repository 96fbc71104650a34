"""A user's plan file: two passes and a scratch buffer, or another kernel on packed copies where K is small."""

from dataclasses import replace

from harness.plans import (
    CU,
    Device,
    EntryFinder,
    Pass,
    Plan,
    Pointer,
    Problem,
    ceil_div,
    one_block_a_tile,
    operands,
    output,
    read_declaration,
    with_packed_copies,
)


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    rung = CU / "gemm" / "coalesced.cu"
    if problem.k < 8 and device.supports(read_declaration(rung).needs):
        return with_packed_copies(problem, entry, lambda packed: one_block_a_tile(entry("matMult", rung), packed))
    product, total = entry("matMult"), entry("sum_slices", CU / "auto" / "sum_slices.cu")
    lines, _ = operands(problem)
    depth = ceil_div(problem.k, 2) if problem.alpha else 0
    elements = replace(problem, ldc=None).c.span
    passes = (
        Pass(product, (product.tiles(problem.m, problem.n), 2), (*lines, Pointer("parts"), depth)),
        Pass(total, (ceil_div(elements, total.block[0]),), (Pointer("parts"), 2, 1, output(problem))),
    )
    return Plan(passes, {"parts": 2 * problem.element_bytes * elements})
