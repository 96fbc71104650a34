"""Repeats the published measurements. With no part named, runs every one that needs the GPU."""

import argparse
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

from harness.errors import BadInput, LadderError
from harness.model.target import Target
from harness.records.record import load_record
from harness.records.shapes import read_shapes
from harness.run.worker import Worker
from harness.system.files import write_atomically
from harness.system.paths import CASUAL_OUTPUT
from results.suites import SHAPES, SUITES, Suite

FOLDER = Path("results")
PARTS = list(dict.fromkeys(suite.part for suite in SUITES))


def short_name(card: str) -> str:
    """`NVIDIA H100 80GB HBM3` is h100, and `NVIDIA GeForce RTX 4070 Ti` is rtx4070ti."""
    words = re.sub(r"nvidia|geforce|tesla|quadro|-.*| [0-9]+gb.*", "", card.lower())
    return re.sub(r"[^a-z0-9]", "", words)


def shapes_flags(table: Path | None) -> list[str]:
    """DeepBench's own table, or the shapes that a published record ran."""
    if table is not None:
        read_shapes(table)  # so that a bad one is refused before anything runs
        return [str(table), "--column-major"]
    published = next(iter(sorted(FOLDER.glob("*-deepbench.json"))), None)
    if published is None:
        raise BadInput("the deepbench part needs --deepbench FILE, since no record holds its shapes")
    rows = dict.fromkeys(f"{r.m},{r.n},{r.k},{r.trans_a},{r.trans_b}" for r in load_record(published).results)
    path = CASUAL_OUTPUT / "deepbench-row-major.csv"
    write_atomically(path, "\n".join(["m,n,k,trans_a,trans_b", *rows, ""]))
    return [path.as_posix()]


def arguments(suite: Suite, out: Path, table: Path | None) -> list[str]:
    """Turns the suite's command into arguments for the Python interpreter."""
    command = (
        suite.command.replace(SHAPES, shlex.join(shapes_flags(table))) if SHAPES in suite.command else suite.command
    )
    program, *words = shlex.split(command)
    return [*(["-m", "harness"] if program == "ladder" else []), *words, "--out", out.as_posix()]


def gpu_name() -> str:
    with Worker(Target("cuda")) as worker:
        return short_name(worker.device.name)


def measure(options: argparse.Namespace) -> int:
    if unknown := [part for part in options.parts if part not in PARTS]:
        raise BadInput(f"no part is named '{unknown[0]}'; there are {', '.join(PARTS)}")
    chosen = [s for part in options.parts for s in SUITES if s.part == part] or [s for s in SUITES if not s.device]
    needs_gpu = not options.list and not all(suite.device for suite in chosen)
    card = gpu_name() if needs_gpu else "CARD"
    if options.list:
        print(
            "\n".join(f"{s.part:12} {s.file_name(card):26} {s.command}" for s in (chosen if options.parts else SUITES))
        )
        return 0
    outs = [options.folder / suite.file_name(card) for suite in chosen]
    jobs = [(out, arguments(suite, out, options.deepbench)) for suite, out in zip(chosen, outs, strict=True)]
    summary, failed = [], False
    for out, words in jobs:
        print(f"\n$ python {shlex.join(words)}", flush=True)
        started = time.monotonic()
        sound = subprocess.run([sys.executable, *words]).returncode == 0
        summary.append(f"{out.name:28} {time.monotonic() - started:4.0f} s  {'ok' if sound else 'FAILED'}")
        print(summary[-1], flush=True)
        failed |= not sound
    print("", *summary, "Now run `nox -s documents`.", sep="\n")
    return int(failed)


def main() -> int:
    parser = argparse.ArgumentParser(prog="nox -s results --", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--list", action="store_true", help="show the commands, and run nothing")
    parser.add_argument("--folder", type=Path, default=FOLDER, help="save the records here")
    parser.add_argument("--deepbench", type=Path, metavar="FILE", help="default: the published record's shapes")
    try:
        return measure(parser.parse_intermixed_args())
    except LadderError as error:
        print(f"results: {error}", file=sys.stderr)
        return error.exit_status


if __name__ == "__main__":
    sys.exit(main())
