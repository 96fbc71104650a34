"""Host to host: B goes up whole, then row slices of A and C overlap with the products."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from harness.backends.overlap import Slice, Stages
from harness.backends.protocol import Backend, Buffer
from harness.kernels.kernel import Kernel
from harness.model.plan import ceil_div
from harness.model.problem import Problem
from harness.model.result import Result
from harness.model.settings import RunSettings
from harness.run import timing
from harness.run.worker import time_limit
from harness.run.workspace import BAND_BYTES
from harness.system.threads import chunks
from harness.verify.case import case_for
from harness.verify.inputs import POISON, Inputs
from harness.verify.judge import Verdict

WHOLE_TILES = 128  # rows


def row_slices(m: int, streams: int) -> list[slice]:
    """At most one a stream, in whole tiles where there are enough rows."""
    rows = ceil_div(m, streams)
    return chunks(m, ceil_div(rows, WHOLE_TILES) * WHOLE_TILES if rows > 2 * WHOLE_TILES else rows)


class _Pipeline(NamedTuple):
    run: Callable[[], Stages]
    got: np.ndarray  # the C that a run fills
    trespass: Callable[[], str]  # what the last run wrote that it should not have


def _holds(buffer: Buffer, words: np.ndarray | int) -> bool:
    found = np.empty(buffer.nbytes // 4, np.uint32)
    buffer.read(found)
    return bool((found == words).all())


@contextmanager
def _pipeline(backend: Backend, kernel: Kernel, inputs: Inputs, settings: RunSettings) -> Iterator[_Pipeline]:
    problem = inputs.problem
    assert problem.a.is_packed and problem.c.is_packed and settings.streams
    host = {name: backend.pinned(array.nbytes // 4).view(array.dtype) for name, array in inputs.storage.items()}
    for name, array in inputs.storage.items():
        host[name][:] = array
    got = backend.pinned(problem.c.span * problem.element_bytes // 4).view(problem.dtype)

    bands: list[tuple[str, Buffer]] = []

    with ExitStack() as stack:

        def allocate(name: str, nbytes: int) -> Buffer:
            nbytes += -nbytes % 4
            whole = stack.enter_context(backend.allocate(nbytes + 2 * BAND_BYTES))
            whole.fill(POISON)
            bands.extend((name, whole.slice(start, BAND_BYTES)) for start in (0, BAND_BYTES + nbytes))
            return whole.slice(BAND_BYTES, nbytes)

        b, slices = allocate("B", host["B"].nbytes), []
        for rows in row_slices(problem.m if problem.n else 0, settings.streams):
            plan = kernel.plan(replace(problem, m=rows.stop - rows.start), backend.device, backend.load)
            of_a, of_c = (slice(rows.start * width, rows.stop * width) for width in (problem.k, problem.n))
            buffers = {"A": allocate("A", host["A"][of_a].nbytes), "B": b, "C": allocate("C", got[of_c].nbytes)}
            buffers |= {name: allocate(name, nbytes) for name, nbytes in plan.scratch.items()}
            uploads = [(buffers[name], host[name][part]) for name, part in (("A", of_a), ("C", of_c)) if name in host]
            slices.append(Slice(uploads, plan, buffers, (buffers["C"], got[of_c])))

        def run() -> Stages:
            for buffer in [b, *(part.buffers[name] for part in slices for name in "AC")]:
                buffer.fill(POISON)  # so that a product which does not wait for its copy shows
            got.view(np.uint32).fill(POISON)
            backend.finish()
            with time_limit(settings.time_limit(problem, backend.device)):
                return backend.overlap((b, host["B"]), slices)

        def trespass() -> str:
            for name, (buffer, array) in [("B", (b, host["B"])), *(("A", part.uploads[0]) for part in slices)]:
                if not _holds(buffer, array.view(np.uint32)):
                    return f"the kernel overwrote its input {name}"
            return next((f"the kernel wrote outside {name}" for name, band in bands if not _holds(band, POISON)), "")

        yield _Pipeline(run, problem.c.view(got), trespass)


def _time(run: Callable[[], Stages], problem: Problem, settings: RunSettings) -> dict[str, Any]:
    runs: list[Stages] = []

    def trial() -> float:
        runs.append(run())
        return runs[-1].total

    measured = timing.measure(trial, settings.reps)
    stages = {
        f"{name}_ms": statistics.median(getattr(each, name) for each in runs)
        for name in ("copy_in", "compute", "copy_out")
    }
    return {**measured.fields(problem), "launches": 1, "details": {"stages": stages}}


def run_streamed(backend: Backend, kernel: Kernel, problem: Problem, settings: RunSettings) -> Result:
    """Verified as run_benchmark verifies, on the C that arrives on the host."""
    case = case_for(problem, settings.data, settings.inputs, settings.seed)
    with _pipeline(backend, kernel, case.inputs, settings) as (run, got, trespass):
        backend.settle()
        speed = _time(run, problem, settings) if run().total else {}
        verdict = Verdict()
        if settings.verify:
            verdict = case.judge(got)
            verdict = replace(verdict, fault=trespass() or verdict.fault)
    if verdict.sampled and not verdict.fault:
        with _pipeline(backend, kernel, case.projection.inputs, settings) as (run, got, _):
            run()
            verdict = replace(verdict, fault=case.projection.fault(got))
    return verdict.as_result(kernel, problem, settings, backend.device.name, speed)
