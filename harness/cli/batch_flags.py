"""Flags for many files, and for many machines."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

from harness.batch.many_files import BatchOptions

Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")]


@dataclass(frozen=True)
class BatchFlags(BatchOptions):
    jobs: Annotated[
        int | None, Option(min=1, max=1024, metavar="N", help="Judge each file apart, so many at a time, and resume.")
    ] = None
    scheduler: Scheduler = None
    fresh: Annotated[bool, Option("--fresh", help="With either: judge again what an earlier run has saved.")] = False
    file_seconds: Annotated[float, Option(metavar="SECONDS", help="With either: one file's limit.")] = 600.0
    file_memory: Annotated[float, Option(metavar="GIB", help="With either: one file's limit.")] = 8.0
