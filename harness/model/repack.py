"""Lets a plan made for packed matrices solve any layout, through copies."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from harness.model.plan import Argument, Entry, EntryFinder, Pass, Plan, Pointer, strided
from harness.model.problem import Layout, Problem
from harness.system.paths import SUPPORT

COPY_KERNEL = SUPPORT / "copy_matrix.cu"


def renamed(plan: Plan, buffers: Mapping[str, str]) -> Plan:
    """The same passes, on other buffers."""

    def redirect(argument: Argument) -> Argument:
        if isinstance(argument, tuple):
            return tuple(map(redirect, argument))
        if isinstance(argument, Pointer):
            return replace(argument, buffer=buffers.get(argument.buffer, argument.buffer))
        return argument

    steps = []
    for step in plan.steps:
        assert isinstance(step, Pass), "library routines take strides themselves"
        steps.append(replace(step, arguments=tuple(map(redirect, step.arguments))))
    return replace(plan, steps=tuple(steps))


def through_copies(inner: Plan, problem: Problem, layouts: Mapping[str, Layout], kernel: Entry) -> Plan:
    """`inner` takes the named matrices to be packed, and they lie as `layouts` says."""
    copies = {name: f"packed {name}" for name in layouts}
    packed = problem.packed().layouts

    def copy(source: str, layout: Layout, target: str, to: Layout) -> Pass:
        arguments = (strided(source, layout), Pointer(target), np.int64(to.row_stride), np.int64(to.col_stride))
        return Pass(kernel, (kernel.tiles(layout.rows, layout.cols),), arguments)

    read = [name for name in layouts if (problem.beta if name == "C" else problem.alpha) != 0]
    before = [copy(name, layouts[name], copies[name], packed[name]) for name in read]
    after = [copy(copies["C"], packed["C"], "C", layouts["C"])] if "C" in copies else []
    scratch = {copies[name]: problem.element_bytes * packed[name].span for name in layouts}
    return replace(inner, steps=(*before, *renamed(inner, copies).steps, *after), scratch={**inner.scratch, **scratch})


def with_packed_copies(problem: Problem, entry: EntryFinder, plan_packed: Callable[[Problem], Plan]) -> Plan:
    """For a kernel that takes no strides. The copies are passes like any other, so they are timed."""
    inner = plan_packed(problem.packed())
    layouts = {name: layout for name, layout in problem.layouts.items() if not layout.is_packed}
    return through_copies(inner, problem, layouts, entry("copy_matrix", COPY_KERNEL)) if layouts else inner
