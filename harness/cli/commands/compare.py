from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.api.listener import Finished
from harness.cli.console import OutputFlags
from harness.compare.change import DRIFT
from harness.compare.records import compare, has_alarm
from harness.errors import BadInput
from harness.output.compare import compare_text
from harness.records.record import load_record


def command(
    old: Annotated[Path, Argument(metavar="OLD.json", help="A record saved with --out.")],
    new: Annotated[Path, Argument(metavar="NEW.json", help="The record to judge against it.")],
    output: OutputFlags,
    drift: Annotated[
        float, Option(metavar="PERCENT", help="How far runs of unchanged code differ on your machine.")
    ] = 100 * DRIFT,
) -> None:
    """Mark each result faster, slower or the same. Exits 1 on a regression or a new failure."""
    if not 0 <= drift <= 100:
        raise BadInput(f"--drift is a percentage from 0 to 100, not {drift}")
    output.reading([old, new])
    compared = compare(load_record(old), load_record(new), drift / 100)
    output.finish(Finished(compared, compare_text(compared), int(has_alarm(compared))))
