"""Pack, multiply, repair."""

from harness.data.device import Device
from harness.data.paths import CU
from harness.data.plan import EntryFinder, Plan, borrow
from harness.data.problem import Problem

around = borrow(CU / "split" / "passes.py", "around")


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    product = entry("matMult")
    return around(product, product.tiles(problem.m, problem.n), problem, device, entry)
