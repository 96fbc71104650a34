"""Pictures with one bar per kernel."""

import itertools
from collections.abc import Iterator, Sequence

from harness.kernels.catalog import BASELINE, ladder_of
from harness.model.result import Result, grouped
from harness.output.report.pictures.charts import Axis, Chart, Mark, Row, Rows
from harness.output.report.pictures.pool import (
    CEILING_LABELS,
    Pool,
    Speed,
    name_of,
    side_ladder,
    tensor_note,
    time_of,
    where,
)
from harness.output.table import significant
from harness.output.words import label


def _notes(results: Sequence[Result]) -> tuple[str, ...]:
    tuned = ("Each kernel is shown in its fastest configuration.",) if any(r.params for r in results) else ()
    return tensor_note(results) + tuned


def _ratio_row(result: Result, other: Result) -> Row:
    ratio = time_of(other) / time_of(result)
    return Row(result.kernel, name_of(result), (ratio,), significant(ratio, 3, "x"))


def _by_ladder(placed: list[Result]) -> list[list[Result]]:
    """Groups by ladder. A user's file joins the CUDA rungs, or the portable ones where there are no others."""
    if any(ladder_of(result.kernel) == "gemm" for result in placed) or all(ladder_of(each.kernel) for each in placed):
        return list(grouped(placed, side_ladder).values())
    return [sorted(placed, key=lambda result: result.place or 0)]


def _climbs(pool: Pool) -> Iterator[list[Result]]:
    """Yields the rungs of each ladder. For a run of a user's own files, it yields those in the order given."""
    for group in pool.ladders():
        placed = [result for result in group if result.place is not None]
        climbs = [steps for steps in _by_ladder(placed) if len(steps) > 1]
        given = [result for result in group if result.kernel != BASELINE]
        if len(given) > 1:
            yield from climbs or [given]


def ladder(pool: Pool) -> Iterator[Chart]:
    for group in pool.ladders():
        speed, rows = Speed.natural(group), []
        baseline = next((result for result in group if result.kernel == BASELINE), None)
        for result in group:
            remark = f"{significant(speed.of(result), 3)} {speed.unit}"
            if baseline and result is not baseline:
                remark += f", {result.vs_cublas or time_of(baseline) / time_of(result):.2f}x cuBLAS"
            rows.append(Row(result.kernel, name_of(result), (speed.of(result),), remark))
        rates = {CEILING_LABELS[name]: rate / speed.divisor for name, rate in pool.ceilings_over(group).items()}
        rates |= {"cuBLAS": speed.of(baseline)} if baseline else {}
        marks = tuple(Mark(f"{name}: {significant(rate, 3)}", rate) for name, rate in rates.items())
        yield Chart("The ladder", where(group[0]), Rows(Axis(speed.unit), tuple(rows), marks), _notes(group))


def speed_up(pool: Pool) -> Iterator[Chart]:
    for steps in _climbs(pool):
        rows = tuple(_ratio_row(result, steps[0]) for result in steps)
        body = Rows(Axis(f"times as fast as {steps[0].kernel}", log=True), rows, origin=1)
        yield Chart("Speed-up over the first rung", where(steps[0]), body, _notes(steps))


def step_by_step(pool: Pool) -> Iterator[Chart]:
    for steps in _climbs(pool):
        rows = tuple(_ratio_row(result, before) for before, result in itertools.pairwise(steps))
        marks = (Mark("no gain", 1),)
        body = Rows(Axis("times as fast as the rung before", log=True), rows, marks, origin=1)
        yield Chart("Speed-up step by step", where(steps[0]), body, _notes(steps))


def streams(pool: Pool) -> Iterator[Chart]:
    streamed = [result for result in pool.timed if result.streams]
    for group in grouped(streamed, where).values():
        rows = []
        for runs in grouped(group, label).values():
            alone = next((result for result in runs if result.streams == 1), None)
            for result in runs:
                remark = significant(time_of(result), 3, " ms")
                if alone and result is not alone:
                    remark += f", {significant(time_of(alone) / time_of(result), 3)}x one stream"
                rows.append(Row(result.kernel, f"{name_of(result)} on {result.streams}", (time_of(result),), remark))
        body = Rows(Axis("ms from host to host (shorter is better)"), tuple(rows))
        yield Chart("Overlapping copies with products", where(group[0]), body, tensor_note(group))
