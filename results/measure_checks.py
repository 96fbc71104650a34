"""Times `ladder check` in the emulator, from its start to its end, with an empty cache."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from harness.records.record import Record, load_record
from harness.system.threads import CORES

FILES = ("textbook.cu", "cases/grid_floor_fixed.cu", "mma.cu", "wgmma.cu")  # in tests/samples


def timed_check(file: str) -> Record:
    with tempfile.TemporaryDirectory() as folder:
        out, start = Path(folder, "check.json"), time.monotonic()
        words = ["check", f"tests/samples/{file}", "--seed", "1", "--backend", "emulator", "--out", str(out)]
        subprocess.run([sys.executable, "-m", "harness", *words], env=os.environ | {"LADDER_CACHE": folder}, check=True)
        conditions = {"seconds": round(time.monotonic() - start, 1), "cores": CORES}
        record = load_record(out)
    return replace(record, results=tuple(replace(result, conditions=conditions) for result in record.results))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    path, records = parser.parse_args().out, [timed_check(file) for file in FILES]
    environment = {**records[0].environment, "command": f"python -m results.measure_checks --out {path}"}
    Record(environment, tuple(result for record in records for result in record.results)).save(path)
