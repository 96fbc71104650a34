"""Each kind of picture is a function from results to charts. It yields none where it has no data."""

from collections.abc import Callable, Iterator, Sequence

from harness.output.report.pictures import planes, rungs, sweeps
from harness.output.report.pictures.charts import Chart
from harness.output.report.pictures.pool import Pool
from harness.records.record import Record

KINDS: dict[str, Callable[[Pool], Iterator[Chart]]] = {
    "ladder": rungs.ladder,
    "roofline": planes.roofline,
    "error": planes.speed_against_error,
    "best": sweeps.best_configurations,
    "configurations": sweeps.all_configurations,
    "scaling": planes.scaling,
    "speed-up": rungs.speed_up,
    "steps": rungs.step_by_step,
    "sensitivity": sweeps.sensitivity,
    "shapes": planes.shapes,
    "streams": rungs.streams,
}


def charts_of(records: Sequence[Record]) -> dict[str, Chart]:
    """Returns the charts by file name, which holds no text from the records: `ladder`, `ladder-2`, `roofline`..."""
    pool = Pool.of(records)
    return {
        kind if count == 1 else f"{kind}-{count}": chart
        for kind, charts in KINDS.items()
        for count, chart in enumerate(charts(pool), start=1)
    }
