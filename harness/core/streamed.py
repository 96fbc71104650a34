"""Host to host: B goes up whole, then row slices of A and C overlap with the products."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from harness.backends.overlap import Slice, Stages
from harness.backends.protocol import Backend
from harness.core import timing
from harness.core.case import case_for
from harness.core.inputs import POISON, Inputs
from harness.core.threads import chunks
from harness.core.verify import Verdict
from harness.core.worker import time_limit
from harness.data.kernel import Kernel
from harness.data.method import Method
from harness.data.plan import ceil_div
from harness.data.problem import Problem
from harness.data.result import Result

WHOLE_TILES = 128  # rows


def row_slices(m: int, streams: int) -> list[slice]:
    """At most one a stream, in whole tiles where there are enough rows."""
    rows = ceil_div(m, streams)
    return chunks(m, ceil_div(rows, WHOLE_TILES) * WHOLE_TILES if rows > 2 * WHOLE_TILES else rows)


@contextmanager
def _pipeline(
    backend: Backend, kernel: Kernel, inputs: Inputs, method: Method
) -> Iterator[tuple[Callable[[], Stages], np.ndarray]]:
    """Gives a function that runs it once, and the C that this fills."""
    problem = inputs.problem
    assert problem.a.is_packed and problem.c.is_packed and method.streams
    host = {name: backend.pinned(len(array)) for name, array in inputs.storage.items()}
    for name, array in inputs.storage.items():
        host[name][:] = array
    got = backend.pinned(problem.c.span)

    with ExitStack() as stack:

        def allocate(nbytes: int) -> Any:
            return stack.enter_context(backend.allocate(nbytes + -nbytes % 4))

        b, slices = allocate(host["B"].nbytes), []
        for rows in row_slices(problem.m if problem.n else 0, method.streams):
            plan = kernel.plan(replace(problem, m=rows.stop - rows.start), backend.device, backend.load)
            of_a, of_c = (slice(rows.start * width, rows.stop * width) for width in (problem.k, problem.n))
            buffers = {"A": allocate(host["A"][of_a].nbytes), "B": b, "C": allocate(got[of_c].nbytes)}
            buffers |= {name: allocate(nbytes) for name, nbytes in plan.scratch.items()}
            uploads = [(buffers[name], host[name][part]) for name, part in (("A", of_a), ("C", of_c)) if name in host]
            slices.append(Slice(uploads, plan, buffers, (buffers["C"], got[of_c])))

        def run() -> Stages:
            for buffer in [b, *(part.buffers[name] for part in slices for name in "AC")]:
                buffer.fill(POISON)  # so that a product which does not wait for its copy shows
            got.view(np.uint32).fill(POISON)
            backend.finish()
            with time_limit(method.time_limit(problem, backend.device)):
                return backend.overlap((b, host["B"]), slices)

        yield run, problem.c.view(got)


def _time(run: Callable[[], Stages], problem: Problem, method: Method) -> dict[str, Any]:
    runs: list[Stages] = []

    def trial() -> float:
        runs.append(run())
        return runs[-1].total

    measured = timing.measure(trial, method.reps)
    stages = {
        f"{name}_ms": statistics.median(getattr(each, name) for each in runs)
        for name in ("copy_in", "compute", "copy_out")
    }
    return {**measured.fields(problem), "launches": 1, "details": {"stages": stages}}


def run_streamed(backend: Backend, kernel: Kernel, problem: Problem, method: Method) -> Result:
    """Verified as run_benchmark verifies, on the C that arrives on the host."""
    case = case_for(problem, method.data, method.inputs, method.seed)
    with _pipeline(backend, kernel, case.inputs, method) as (run, got):
        backend.settle()
        speed = _time(run, problem, method) if run().total else {}
        verdict = case.judge(got) if method.verify else Verdict()
    if verdict.sampled and not verdict.fault:
        with _pipeline(backend, kernel, case.projection.inputs, method) as (run, got):
            run()
            verdict = replace(verdict, fault=case.projection.fault(got))
    return verdict.as_result(kernel, problem, method, backend.device.name, speed)
