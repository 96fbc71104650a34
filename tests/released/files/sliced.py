"""Uses something of each module that a plan file could import."""

from dataclasses import replace

from harness.data.declaration import read_declaration
from harness.data.device import Device
from harness.data.paths import CU
from harness.data.plan import EntryFinder, Pass, Plan, Pointer, ceil_div, one_block_a_tile, operands, output
from harness.data.problem import Problem
from harness.data.repack import with_packed_copies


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
