"""`ladder bench auto --shapes`, and the same with `--as-arch sm_80` and `sm_75`, on the same inputs in one run."""

import argparse
from pathlib import Path

from harness.compare.bench import bench, ceilings_for
from harness.frontends.dispatch import resolve
from harness.model.result import exit_status
from harness.model.settings import RunSettings
from harness.model.target import Target
from harness.output.bench import bench_text
from harness.records.shapes import read_shapes
from harness.run.environment import make_record
from harness.run.worker import Worker
from results.stand_in import StandIn

SETTINGS = RunSettings(seed=1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", type=Path)
    parser.add_argument("--column-major", action="store_true", help="read the table as BLAS calls")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    (auto,), problems = resolve(["auto"]), list(dict.fromkeys(read_shapes(options.shapes, options.column_major)))
    command = f"python -m results.measure_shapes {options.shapes.name}" + (
        " --column-major" if options.column_major else ""
    )
    with Worker(target := Target("cuda")) as worker:
        older = [StandIn.of(auto, arch) for arch in (80, 75) if arch < (worker.device.arch or 0)]
        results = bench(worker, [auto, *older], problems, [SETTINGS])
        ceilings = ceilings_for(worker, SETTINGS)
        record = make_record(results, worker.device, target.options, SETTINGS.seed, command=command, ceilings=ceilings)
    record.save(options.out)
    print(bench_text(record))
    return exit_status(results)


if __name__ == "__main__":
    raise SystemExit(main())
