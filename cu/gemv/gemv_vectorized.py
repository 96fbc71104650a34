"""Fits the number of threads per row to its length, and slices rows where there are too few to fill the card."""

from harness.plans import CU, Device, EntryFinder, Pass, Plan, Pointer, Problem, borrow

in_slices = borrow(CU / "auto" / "sum_slices.py", "in_slices")

FLOATS_PER_THREAD = 16  # what one round of loads covers
BLOCKS_PER_SM = 4  # fewer leave memory idle
LEAST_SLICE = 16384  # floats; a shorter row is done sooner than a second pass starts


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    team = next((size for size in (1, 4, 16, 64) if problem.k <= 2 * size * FLOATS_PER_THREAD), None)
    kernel = entry("matVec", TEAM=team) if team else entry("matVec")
    blocks = kernel.tiles(problem.m, 1)
    slices = max(1, min(2 * BLOCKS_PER_SM * device.processors // blocks, problem.k // LEAST_SLICE))

    def product(target: str, part: Problem) -> Pass:
        buffers = (Pointer("A"), Pointer("B"), Pointer(target))
        return Pass(kernel, (blocks, slices), (*buffers, float(part.alpha), float(part.beta), part.m, part.k))

    return in_slices(product, slices, problem, entry)
