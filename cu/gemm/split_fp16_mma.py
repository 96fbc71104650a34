"""Pack, multiply with the largest tile and ring that the card's shared memory holds, repair."""

from harness.plans import CU, Device, EntryFinder, Macros, Plan, Problem, borrow, ceil_div

around = borrow(CU / "split" / "passes.py", "around")

BM = 128
LINE_BYTES = 256  # of one row of A or column of B, in a stage


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    fills_the_card = 2 * ceil_div(problem.m, BM) * ceil_div(problem.n, 128) > device.processors
    cols = 128 if fills_the_card and device.shared_bytes >= 2 * (BM + 128) * LINE_BYTES else 64
    tile: Macros = {"BN": cols, "STAGES": 3 if 3 * (BM + cols) * LINE_BYTES <= device.shared_bytes else 2}
    product = entry("matMult", **tile)
    return around(product, product.tiles(problem.m, problem.n), problem, device, entry, starts_early=True)
