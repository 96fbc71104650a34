"""Split-K: each slice of K writes a C of its own, and a second pass adds them up."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.plans import EntryFinder, Pass, Plan, Pointer, Problem, ceil_div, epilogue


def in_slices(product: Callable[[str, Problem], Pass], slices: int, problem: Problem, entry: EntryFinder) -> Plan:
    """`product` gets the buffer to write, and the problem with the alpha, beta and layout that hold for it."""
    if slices == 1:
        return Plan((product("C", problem),))
    parts = replace(problem, alpha=1.0 if problem.alpha else 0.0, beta=0.0, ldc=None, bias=False)
    strides = problem.batch_strides
    parts = replace(parts, batch_strides=(strides[0], strides[1], problem.m * problem.n) if strides else None)
    kernel = entry("sum_slices_of_batch", Path(__file__).with_suffix(".cu"))
    elements = problem.batch * problem.m * problem.n
    team = 1 if slices <= 8 else 4 if slices <= 64 else 32
    blocks = ceil_div(elements * team, kernel.block[0])
    c = (epilogue(problem), np.int64(problem.operands["C"].batch_stride), problem.batch)
    total = Pass(kernel, (blocks,), (Pointer("parts"), slices, team, *c), starts_early=True)
    return Plan((product("parts", parts), total), {"parts": 4 * slices * elements})
