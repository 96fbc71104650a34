"""Lets a kernel that takes no strides solve any layout, through packed copies."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harness.data.paths import SUPPORT
from harness.data.plan import Argument, Call, EntryFinder, Pass, Plan, Pointer, strided
from harness.data.problem import Layout, Problem


def with_packed_copies(problem: Problem, entry: EntryFinder, plan_packed: Callable[[Problem], Plan]) -> Plan:
    """The copies are passes like any other, so they are timed."""
    packed = problem.packed()
    inner = plan_packed(packed)
    copies = {name: f"packed {name}" for name, layout in problem.layouts.items() if not layout.is_packed}
    if not copies:
        return inner
    kernel = entry("copy_matrix", SUPPORT / "copy_matrix.cu")

    def copy(source: str, layout: Layout, target: str, row_stride: int) -> Pass:
        arguments = (strided(source, layout), Pointer(target), np.int64(row_stride))
        return Pass(kernel, (kernel.tiles(layout.rows, layout.cols),), arguments)

    def redirect(argument: Argument) -> Argument:
        if isinstance(argument, tuple):
            return tuple(map(redirect, argument))
        if isinstance(argument, Pointer):
            return replace(argument, buffer=copies.get(argument.buffer, argument.buffer))
        return argument

    steps: list[Pass | Call] = [
        copy(name, layout, copies[name], layout.cols)
        for name, layout in problem.layouts.items()
        if name in copies and (problem.beta if name == "C" else problem.alpha) != 0
    ]
    for step in inner.steps:
        assert isinstance(step, Pass), "library routines take strides themselves"
        steps.append(replace(step, arguments=tuple(map(redirect, step.arguments))))
    if "C" in copies:
        steps.append(copy(copies["C"], packed.c, "C", problem.c.row_stride))
    scratch = {copy_name: 4 * packed.layouts[name].span for name, copy_name in copies.items()}
    return Plan(tuple(steps), {**inner.scratch, **scratch})
