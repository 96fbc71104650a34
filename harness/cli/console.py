"""Where a command's words go: results to standard output, everything else to standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NoReturn

import rich.progress
import typer
from rich.console import Console

from harness.errors import BadInput
from harness.model.device import Device
from harness.model.progress import Progress
from harness.model.source import CompilerOptions
from harness.output.bench import banner
from harness.records.record import Record, require_writable
from harness.run.environment import environment


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _require_no_other_content(path: Path) -> None:
    """A slip of the shell's completion must not replace a kernel, a table or an .npz file."""
    with suppress(OSError):
        if path.is_file() and path.suffix.lower() != ".json":
            with path.open("rb") as file:
                if file.read(1) not in (b"", b"{"):
                    raise BadInput(f"--out would replace {path}, which is not a record: choose another name")


@dataclass(frozen=True)
class OutputFlags:
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the record as JSON.")] = None
    json: Annotated[bool, typer.Option("--json", help="Print the record, and nothing else.")] = False

    def __post_init__(self) -> None:
        if self.out is not None:
            require_writable(self.out)
            _require_no_other_content(self.out)

    def announce(self, device: Device) -> None:
        """Says which device runs the kernels, and why if the user may have hoped for another."""
        lines = [banner(environment(device, CompilerOptions(), None))]
        if not device.timed:
            cause = f", and {device.note}" if device.note else ""
            lines.append(f"The kernels run and are verified, but not timed: speed needs a GPU{cause}.")
        print(*lines, "", sep="\n", file=sys.stderr if self.json else sys.stdout, flush=True)

    def finish(self, record: Record, text: str, status: int) -> NoReturn:
        try:
            print(record.to_json().rstrip() if self.json else text, flush=True)
        finally:  # `| head` may have closed the pipe
            if self.out is not None:
                record.save(self.out)
                say(f"Saved {self.out}")
        raise typer.Exit(status)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal. In a log, a line at the start and then one every few seconds."""
    if not sys.stderr.isatty():
        last = -float("inf")

        def log(done: int, total: int, doing: str) -> None:
            nonlocal last
            if time.monotonic() - last > 3:
                last = time.monotonic()
                say(f"[{done}/{total}] {doing}")

        yield log
        return
    doing_column = rich.progress.TextColumn("{task.description}", markup=False)
    parts = (rich.progress.BarColumn(), rich.progress.MofNCompleteColumn(), rich.progress.TimeElapsedColumn())
    with rich.progress.Progress(*parts, doing_column, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda done, total, doing: bar.update(task, completed=done, total=total, description=doing)
