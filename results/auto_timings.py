"""Times each of `auto`'s candidates, and cuBLAS, on drawn shapes. results/fit_auto.py fits the cost model to that."""

import functools
import itertools
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from harness.auto.chooser import Choice, Chooser
from harness.auto.planning import plan_of
from harness.backends.cuda.gpu import Gpu
from harness.backends.cuda.stream import DeviceBuffer
from harness.frontends.dispatch import resolve
from harness.kernels.catalog import CUBLAS
from harness.model.device import Device
from harness.model.plan import Plan
from harness.model.problem import Problem
from harness.run import timing
from harness.system.threads import in_parallel

(AUTO,) = resolve(["auto"])

POOL_BYTES, MOST_BYTES, MOST_MULTIPLY_ADDS = 2**32, 2**29, 2**35
TRIAL_US = 200  # a trial has as many launches as fit, up to the usual number
WORTH_TIMING = 2.2  # times the best prediction among the candidates that a card has


def drawn_shapes(seed: int) -> Iterator[Problem]:
    """Draws in turn any shape, two of a layer's with few rows or columns, one with aligned rows, batches, and one
    whose rows or whose K are as many as a large graph has edges."""
    draw = random.Random(seed)

    def side(low: float, high: float, multiple: int = 1) -> int:
        return max(1, round(2 ** draw.uniform(low, high) / multiple)) * multiple

    while True:
        for sizes, batch in (
            ([side(0, 13), side(4, 13), side(2, 13)], 1),
            ([2 ** draw.randint(0, 8), side(9, 13, 64), side(9, 12.5, 64)], 1),
            ([side(4, 10, 16), side(7, 16, 32), side(6, 16, 32)], 1),
            ([side(3, 13, 8), side(6, 13, 8), side(3, 13, 8)], 1),
            ([side(2, 10, 4), side(2, 10, 4), side(2, 10, 4)], side(1, 12)),
            ([side(0, 4.5), side(0, 6), side(0, 6)], side(8, 17))
            if draw.random() < 0.4
            else ([side(5, 12), side(7, 13), side(4, 13)], 1),
            ([side(0, 8), side(13, 19), side(0, 8)], 1)
            if draw.random() < 0.5
            else ([side(0, 8), side(3, 10, 8), side(13, 19)], 1),
        ):
            m, n = draw.sample(sizes[:2], 2)
            problem = Problem(m, n, sizes[2], trans_a=draw.random() < 0.3, trans_b=draw.random() < 0.5, batch=batch)
            if problem.least_bytes <= MOST_BYTES and problem.multiply_adds <= MOST_MULTIPLY_ADDS:
                yield problem


def choices_worth_timing(problem: Problem, choosers: Sequence[Chooser]) -> list[Choice]:
    chosen: dict[tuple[int, int], Choice] = {}
    for chooser in choosers:
        longest = WORTH_TIMING * chooser.fastest(problem).microseconds
        chosen |= {
            (each.candidate.index, each.cut): each for each in chooser.choices(problem) if each.microseconds <= longest
        }
    return list(chosen.values())


class Timer:
    """Times as `ladder bench` does, cold and in a graph, but with one pool of random numbers and no verdict."""

    def __init__(self, gpu: Gpu, pool: DeviceBuffer, spare: DeviceBuffer) -> None:
        self.gpu, self._pool, self._spare = gpu, pool, spare

    def _buffers(self, problem: Problem, plan: Plan, launch: int) -> dict[str, DeviceBuffer]:
        inputs = {name: problem.operands[name].nbytes for name in "AB"}
        outputs = {"C": problem.operands["C"].nbytes, **plan.scratch}
        buffers: dict[str, DeviceBuffer] = {}
        for memory, sizes, turns in ((self._pool, inputs, launch), (self._spare, outputs, 0)):
            padded = [nbytes + -nbytes % 256 for nbytes in sizes.values()]
            starts = itertools.accumulate(padded, initial=turns % (POOL_BYTES // sum(padded)) * sum(padded))
            buffers |= {name: memory.slice(start, sizes[name]) for name, start in zip(sizes, starts, strict=False)}
        return buffers

    def microseconds(self, problem: Problem, plan: Plan, expected: float) -> float:
        count = max(2, min(timing.LAUNCHES, int(TRIAL_US / expected)))
        with self.gpu.record(plan, [self._buffers(problem, plan, launch) for launch in range(count)]) as replay:
            trials = [(self.gpu.flush_cache(), replay())[1] for _ in range(3)]  # type: ignore[func-returns-value]
        return 1e3 * min(trials) / count


@contextmanager
def timer_on(gpu: Gpu) -> Iterator[Timer]:
    with gpu.allocate(POOL_BYTES) as pool, gpu.allocate(POOL_BYTES) as spare:
        numbers = np.random.default_rng(0).uniform(-1, 1, 2**22).astype(np.float32)
        pool.slice(0, numbers.nbytes).write(numbers)
        for start in range(numbers.nbytes, POOL_BYTES, numbers.nbytes):
            pool.slice(start, numbers.nbytes).copy_from(pool.slice(0, numbers.nbytes))
        yield Timer(gpu, pool, spare)


def planned(gpu: Gpu, problem: Problem, choice: Choice) -> Plan:
    def planner(one: Problem, device: Device, entry: Any) -> Plan:
        return plan_of(choice.candidate, choice.cut, one, device, entry)

    return replace(AUTO, planner=planner).plan(problem, gpu.device, gpu.load)  # type: ignore[arg-type]


def timings(gpu: Gpu, problems: Sequence[Problem], choosers: Sequence[Chooser]) -> list[dict[str, Any]]:
    """Gives each problem's sizes, and the microseconds of cuBLAS and of each choice that a chooser ranks high."""
    listed = [choices_worth_timing(problem, choosers) for problem in problems]
    kernels = {
        (choice.candidate.name, problem.trans_a, problem.trans_b): (problem, choice)
        for problem, choices in zip(problems, listed, strict=True)
        for choice in choices
    }
    in_parallel(lambda job: planned(gpu, *job), kernels.values())  # compiles them
    rows = []
    with timer_on(gpu) as timer:
        for problem, choices in zip(problems, listed, strict=True):
            time = functools.partial(timer.microseconds, problem)
            times = [
                (each.candidate.name, each.cut, time(planned(gpu, problem, each), each.microseconds))
                for each in choices
            ]
            baseline = CUBLAS.plan(problem, gpu.device, gpu.load)
            shape = {name: getattr(problem, name) for name in ("m", "n", "k", "trans_a", "trans_b", "batch")}
            rows.append({"shape": shape, "cublas": time(baseline, min(each[2] for each in times)), "times": times})
    return rows
