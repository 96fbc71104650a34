"""Pictures of a kernel's configurations, as `ladder tune` records them."""

from collections.abc import Iterator, Sequence

from harness.kernels.kernel import spelled
from harness.model.result import Result, grouped
from harness.output.report.pictures.charts import Axis, Chart, Row, Rows
from harness.output.report.pictures.pool import (
    Pool,
    Speed,
    conditions,
    fastest,
    name_of,
    rank,
    size_of,
    tensor_note,
    time_of,
)
from harness.output.table import significant

MOST_NAMED = 60  # the most configurations that one picture names

Sweep = list[Result]  # one kernel at one size


def settings_of(result: Result) -> str:
    return spelled(result.params) or "default"


def _sweeps(pool: Pool) -> Iterator[list[Sweep]]:
    """Yields the sweeps of each device on which some kernel ran in more than one configuration."""
    for family in pool.families():
        sweeps = list(grouped(family, lambda result: (result.kernel, result.problem)).values())
        sweeps = [sweep for sweep in sweeps if any(result.params for result in sweep)]
        if any(len(sweep) > 1 for sweep in sweeps):
            yield sorted(sweeps, key=lambda s: (rank(s[0]), s[0].kernel, s[0].problem.multiply_adds))


def _row(sweep: Sweep, values: Sequence[float], remark: str) -> Row:
    return Row(sweep[0].kernel, f"{name_of(sweep[0])} at {size_of(sweep[0])}", tuple(values), remark)


def _chart(title: str, sweeps: Sequence[Sweep], body: Rows) -> Chart:
    first = sweeps[0][0]
    return Chart(title, f"{first.device}; {conditions(first)}", body, tensor_note(sweep[0] for sweep in sweeps))


def best_configurations(pool: Pool) -> Iterator[Chart]:
    for sweeps in _sweeps(pool):
        winners = [fastest(sweep) for sweep in sweeps]
        speed = Speed.natural(winners)
        rows = (
            _row([best], [speed.of(best)], f"{significant(speed.of(best), 3)}: {settings_of(best)}") for best in winners
        )
        yield _chart("The best configuration", sweeps, Rows(Axis(speed.unit), tuple(rows)))


def all_configurations(pool: Pool) -> Iterator[Chart]:
    """Draws one dot per configuration. At the largest size it also names them, if they are few enough to read."""
    for sweeps in _sweeps(pool):
        results = [result for sweep in sweeps for result in sweep]
        speed, rows = Speed.natural(results), []
        for sweep in sweeps:
            values = [speed.of(result) for result in sweep]
            span = f"{significant(min(values), 3)} to {significant(max(values), 3)}"
            rows.append(
                _row(sweep, values, f"{span} over {len(values)}" if len(values) > 1 else significant(values[0], 3))
            )
        yield _chart("All configurations", sweeps, Rows(Axis(f"{speed.unit}, one dot per configuration"), tuple(rows)))

        largest = max((result.problem for result in results), key=lambda problem: problem.multiply_adds)
        named = [r for sweep in sweeps for r in sorted(sweep, key=time_of) if r.problem == largest]
        if len(named) <= MOST_NAMED:
            bars = (
                Row(r.kernel, f"{name_of(r)} {settings_of(r)}", (speed.of(r),), significant(speed.of(r), 3))
                for r in named
            )
            yield _chart(f"All configurations at {size_of(named[0])}", sweeps, Rows(Axis(speed.unit), tuple(bars)))


def sensitivity(pool: Pool) -> Iterator[Chart]:
    for sweeps in _sweeps(pool):
        rows = []
        for sweep in (sweep for sweep in sweeps if len(sweep) > 1):
            worst = max(sweep, key=time_of)
            ratio = time_of(worst) / time_of(fastest(sweep))
            rows.append(_row(sweep, [ratio], f"{significant(ratio, 3)}x; worst at {settings_of(worst)}"))
        body = Rows(Axis("time of the worst over time of the best", log=True), tuple(rows), origin=1)
        yield _chart("Worst over best configuration", sweeps, body)
