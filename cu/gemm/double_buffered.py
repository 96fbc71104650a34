"""Takes a smaller tile where the default one would leave processors without a block."""

from harness.data.device import Device
from harness.data.plan import EntryFinder, Plan, one_block_a_tile
from harness.data.problem import Problem


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    kernel = entry("matMult")
    if kernel.tiles(problem.m, problem.n) < device.processors:
        kernel = entry("matMult", BM=64, WM=32)
    return one_block_a_tile(kernel, problem)
