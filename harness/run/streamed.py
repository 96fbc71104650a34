"""Times a run from host to host: B is uploaded whole, and then row slices of A and C overlap with the products."""

import functools
import statistics
from collections.abc import Callable
from dataclasses import astuple, replace
from typing import Any

import numpy as np

from harness.backends.overlap import Stages
from harness.backends.protocol import Backend, Buffer, Slice
from harness.kernels.kernel import Kernel
from harness.model.details import Details, StageTimes
from harness.model.dtypes import as_bytes
from harness.model.plan import Plan, ceil_div
from harness.model.problem import Problem
from harness.model.result import Result
from harness.model.settings import RunSettings
from harness.operations.catalog import operands_of
from harness.run import timing
from harness.run.benchmark import Run, with_projection
from harness.run.buffers import arena_for, download, overwritten, slots_for
from harness.run.worker import time_limit
from harness.system.threads import chunks
from harness.verify.case import Examiner, case_for, examine
from harness.verify.inputs import POISON, poison

WHOLE_TILES = 128  # rows


def row_slices(m: int, streams: int) -> list[slice]:
    """Cut the rows into at most one slice per stream, in whole tiles where there are enough rows."""
    rows = ceil_div(m, streams)
    return chunks(m, ceil_div(rows, WHOLE_TILES) * WHOLE_TILES if rows > 2 * WHOLE_TILES else rows)


def _time(run: Callable[[], Stages], problem: Problem, settings: RunSettings) -> dict[str, Any]:
    runs: list[Stages] = []

    def trial() -> float:
        runs.append(run())
        return runs[-1].total

    measured = timing.measure(trial, settings.reps)
    stages = StageTimes(*map(statistics.median, zip(*(astuple(each)[1:] for each in runs), strict=True)))
    return {**measured.fields(problem), "launches": 1, "details": Details().adding(stages=stages)}


def _holds(buffer: Buffer, array: np.ndarray) -> bool:
    return np.array_equal(download(buffer, np.dtype(np.uint8)), as_bytes(array))


def _run(backend: Backend, kernel: Kernel, examiner: Examiner, settings: RunSettings) -> Run:
    inputs, problem = examiner.inputs, examiner.inputs.problem
    assert settings.streams
    host = {name: backend.pinned(array.nbytes).view(array.dtype) for name, array in inputs.storage.items()}
    for name, array in inputs.storage.items():
        host[name][:] = array
    got = backend.pinned(inputs.output.nbytes).view(inputs.output.element.dtype)
    (sliced, shared), output = inputs.operation.factors, inputs.operation.output

    all_rows = row_slices(problem.m if problem.n else 0, settings.streams)
    parts = [replace(problem, m=rows.stop - rows.start) for rows in all_rows]
    plans = [kernel.plan(part, backend.device, backend.load) for part in parts]
    slots = [slot for slot in slots_for(problem, Plan()) if slot.name == shared]
    for copy, (part, plan) in enumerate(zip(parts, plans, strict=True), start=1):
        slots += [replace(slot, copy=copy) for slot in slots_for(part, plan) if slot.name != shared]
    with arena_for(backend, slots) as arena:
        first, slices, sent = (arena.buffer(shared), host[shared]), [], []
        for copy, (rows, plan) in enumerate(zip(all_rows, plans, strict=True), start=1):
            buffers = {slot.name: arena.buffer(slot.name, slot.copy) for slot in slots if slot.copy in (0, copy)}
            widths = {name: operands_of(problem)[name].layout.cols for name in (sliced, output)}
            spans = {name: slice(rows.start * width, rows.stop * width) for name, width in widths.items()}
            uploads = {name: (buffers[name], host[name][spans.get(name, ...)]) for name in host if name != shared}
            slices.append(Slice([*uploads.values()], plan, buffers, (buffers[output], got[spans[output]])))
            sent += [(name, transfer) for name, transfer in uploads.items() if name != output]

        def run() -> Stages:
            for slot in slots:
                if slot.name in operands_of(problem):  # so that a product which does not wait for its copy shows
                    arena.words(slot.name, slot.copy).fill(POISON)
            poison(got)
            backend.finish()
            with time_limit(settings.time_limit(problem, backend.device)):
                return backend.overlap(first, slices)

        backend.settle()
        figures = _time(run, problem, settings) if run().total and settings.time else {}
        if not settings.verify:
            return Run(figures=figures)
        changed = (overwritten(name) for name, transfer in [(shared, first), *sent] if not _holds(*transfer))
        return Run(examine(examiner, got), arena.overrun() or next(changed, None), figures=figures)


def run_streamed(backend: Backend, kernel: Kernel, problem: Problem, settings: RunSettings) -> Result:
    """Time the run, and verify the output that arrives on the host as run_benchmark would."""
    settings = kernel.run_settings(settings)
    run = with_projection(case_for(problem, settings), settings, functools.partial(_run, backend, kernel))
    return run.result(kernel, problem, settings, backend.device.name)
