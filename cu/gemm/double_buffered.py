"""Takes a smaller tile where the default one would leave processors without a block."""

from harness.plans import Device, EntryFinder, Plan, Problem, one_block_a_tile


def plan(problem: Problem, device: Device, entry: EntryFinder) -> Plan:
    kernel = entry("matMult")
    if kernel.tiles(problem.m, problem.n) < device.processors:
        kernel = entry("matMult", BM=64, WM=32)
    return one_block_a_tile(kernel, problem)
