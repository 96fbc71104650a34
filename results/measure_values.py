"""Measures `auto` beside cuBLAS on operands whose values are hard for the split.

python -m results.measure_values --out results/h200-values.json
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.compare.bench import bench
from harness.frontends.dispatch import resolve
from harness.model.problem import Problem
from harness.model.result import exit_status
from harness.model.settings import RunSettings
from harness.model.target import Target
from harness.output.bench import bench_text
from harness.run.environment import make_record
from harness.run.worker import Worker
from harness.system.threads import in_parallel
from results.values import KINDS, drawn

SEED = 1
SHAPES = ((4096, 4096, 4096), (16384, 256, 1024), (2048, 48, 4096), (32, 6144, 2048))


def saved(folder: Path, kind: str, shape: tuple[int, int, int]) -> Path:
    a, b = drawn(kind, *shape, SEED)
    np.savez(path := folder / f"{kind}.npz", a=a, b=b)
    return path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    out, results = parser.parse_args().out, []
    with Worker(target := Target("cuda")) as worker, tempfile.TemporaryDirectory() as folder:
        for shape in SHAPES:
            paths = in_parallel(lambda kind: saved(Path(folder), kind, shape), KINDS)  # noqa: B023 (called at once)
            settings = [RunSettings(seed=SEED, inputs=path) for path in paths]
            timed = bench(worker, resolve(["auto"]), [Problem(*shape)], settings)
            results += [replace(each, data=each.data.removesuffix(".npz")) for each in timed]
        record = make_record(results, worker.device, target.options, SEED, command="python -m results.measure_values")
    record.save(out)
    print(bench_text(record))
    return exit_status(results)


if __name__ == "__main__":
    raise SystemExit(main())
