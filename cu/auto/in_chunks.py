"""Bounds a split rung's scratch memory, where one side of the product is far longer than the others."""

from collections.abc import Callable
from dataclasses import replace

from harness.plans import Plan, Problem, ceil_div

MOST_PACKED = 2**29  # bytes
LOPSIDED = 8  # times the shortest side. Under that, packing the other operand again for each chunk costs too much
MULTIPLE = 256  # of a chunk's length: whole tiles and granules


def _shifted(plan: Plan, elements: dict[str, int]) -> Plan:
    return plan.redirected(lambda at: replace(at, offset=at.offset + 4 * elements.get(at.buffer, 0)))


def in_chunks(problem: Problem, plan_of: Callable[[Problem], Plan]) -> Plan:
    """The longest side is cut, and the chunks run one after the other in the same scratch. Those of K add to C."""
    m, n, k, (a, b, c) = problem.m, problem.n, problem.k, problem.layouts.values()
    count, longest = ceil_div(4 * (m + n) * k, MOST_PACKED), max(m, n, k)
    if count <= 1 or longest < LOPSIDED * min(m, n, k):
        return plan_of(problem)
    length = ceil_div(longest, count * MULTIPLE) * MULTIPLE
    whole, plans = replace(problem, lda=a.leading, ldb=b.leading, ldc=c.leading), []
    for start in range(0, longest, length):
        size = min(length, longest - start)
        if longest == m:
            part, first = replace(whole, m=size), {"A": a.row_stride, "C": c.row_stride}
        elif longest == n:
            part, first = replace(whole, n=size), {"B": b.col_stride, "C": 1, "bias": 1}
        else:
            part = replace(whole, k=size) if start == 0 else replace(whole, k=size, beta=1.0, bias=False)
            first = {"A": a.col_stride, "B": b.row_stride}
        plans.append(_shifted(plan_of(part), {name: start * stride for name, stride in first.items()}))
    scratch = {name: max(plan.scratch[name] for plan in plans) for name in plans[0].scratch}
    return Plan(tuple(step for plan in plans for step in plan.steps), scratch)
