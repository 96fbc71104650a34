"""The few counters of a profile that explain a step."""

from collections.abc import Sequence

from harness.data.result import Result
from harness.output.report.sections import Table


def counters_table(results: Sequence[Result]) -> Table:
    return Table("Counters", [], [])
