"""Makes the constants of `auto`'s cost model again: times every candidate on this GPU, and fits cu/auto/costs.json."""

import argparse
import itertools
import json
import runpy
import statistics
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from harness.backends.cuda.ceilings import FOR_PLANS
from harness.backends.opening import open_backend
from harness.model.device import Device
from harness.model.problem import Problem
from harness.model.target import Target
from harness.system.files import write_atomically
from harness.system.paths import CU

MODEL = runpy.run_path(str(CU / "auto" / "cost.py"))
Cost, Work, microseconds = MODEL["Cost"], MODEL["Work"], MODEL["microseconds"]
PULL = 0.05  # of each constant towards its first guess, against the squared error of a logarithm
TOO_HIGH = 4  # the weight of an error that makes cuBLAS look slower than it is

# Multiply-adds that one SM of an H100 does in a microsecond, roughly.
RATES = {
    "one_pass": 6.5e5,
    "split_fp16_wgmma": 1.1e6,
    "split_fp16_mma": 5.5e5,
    "direct": 1.3e5,
    "thin": 3e4,
    "tiny": 2e4,
}
CUDA_CORES = 1.8e5


def first_guess(candidate: Any) -> Any:
    area = candidate.tile[0] * candidate.tile[1] / candidate.cluster  # for one block
    turn = area * candidate.depth / RATES.get(candidate.kernel, CUDA_CORES)
    setup, idle = 0.8 / candidate.together, 0.1 if candidate.together == 1 else 0.7 * candidate.together
    return Cost(1.5, setup, area / 8000, turn, idle, 0.2, area / 16000, 0.03, 1.1, 1.1, 2.0, 2.0, 1.5)


def predicted(candidate: Any, work: Any) -> float:
    return float(microseconds(work, MODEL["COSTS"].get(candidate.name) or first_guess(candidate)))


def measured(shapes: int, seed: int) -> dict[str, Any]:
    from results.auto_timings import drawn_shapes, timings  # which needs PyCUDA

    gpu: Any = open_backend(Target("cuda"))
    try:
        rows = timings(gpu, list(itertools.islice(drawn_shapes(seed), shapes)), predicted)
    finally:
        gpu.close()
    device, ceilings = gpu.device, {name: round(gpu.device.ceilings[name]) for name in FOR_PLANS}
    return {"card": device.name, "processors": device.processors, "ceilings": ceilings, "rows": rows}


def _fitted_cost(candidate: Any, samples: list[tuple[Any, float, float]]) -> Any:
    """Each sample is a Work, its microseconds and its weight."""
    guess = np.array(first_guess(candidate))
    if not samples:
        return Cost(*guess)
    works, times, weights = (np.array(column, float) for column in zip(*samples, strict=True))

    def errors(logs: np.ndarray) -> np.ndarray:
        model = microseconds(Work(*works.T), Cost(*(guess * np.exp(logs))))
        return np.concatenate([weights * np.log(model / times), PULL * logs])

    return Cost(*(guess * np.exp(least_squares(errors, np.zeros(len(guess)), loss="soft_l1", f_scale=0.15).x)))


def _fitted_cublas(rows: list[dict[str, Any]], card: Device) -> list[float]:
    works = np.array([MODEL["cublas_work"](Problem(**row["shape"]), card) for row in rows])
    times = np.array([row["cublas"] for row in rows])

    def errors(logs: np.ndarray) -> np.ndarray:
        error = np.log(MODEL["cublas_microseconds"](works.T, np.exp(logs)) / times)
        return np.where(error > 0, TOO_HIGH * error, error)

    return [float(f"{value:.3g}") for value in np.exp(least_squares(errors, np.zeros(4)).x)]


def fitted(data: dict[str, Any]) -> dict[str, Any]:
    """The contents of costs.json. Prints how much slower the model's choice is than the best that was timed."""
    MODEL["FITTED"].update(processors=data["processors"], ceilings=data["ceilings"])
    card = Device("cuda", data["card"], 0, 90, data["processors"], 227 * 1024)
    candidates: dict[str, Any] = {}
    samples, contests = defaultdict(list), defaultdict(list)
    for row in data["rows"]:
        problem, times, seen = Problem(**row["shape"]), {(name, cut): time for name, cut, time in row["times"]}, set()
        for arch in (75, 80, 90):
            listed = list(MODEL["works"](problem, replace(card, arch=arch)))
            candidates |= {candidate.name: candidate for candidate, *_ in listed}
            timed = [
                (one.name, cut, work, times[one.name, cut]) for one, cut, work in listed if (one.name, cut) in times
            ]
            contests[arch].append(timed)
            for name, cut, work, time in (each for each in timed if each[:2] not in seen):
                seen.add((name, cut))
                samples[name].append((work, time, min(each[3] for each in timed) / time))
    costs = {name: _fitted_cost(candidates[name], samples[name]) for name in sorted(candidates)}
    for arch, of_problems in contests.items():
        chosen = (min(timed, key=lambda each: microseconds(each[2], costs[each[0]])) for timed in of_problems)
        losses = [one[3] / min(each[3] for each in timed) for one, timed in zip(chosen, of_problems, strict=True)]
        print(f"sm_{arch}: {statistics.geometric_mean(losses):.3f} times the best time, and {max(losses):.2f} at worst")
    rounded = {name: [float(f"{value:.3g}") for value in cost] for name, cost in costs.items()}
    return {
        **{name: data[name] for name in ("card", "processors", "ceilings")},
        "cublas": _fitted_cublas(data["rows"], card),
        "fields": Cost._fields,
        "costs": rounded,
    }


def as_text(contents: dict[str, Any]) -> str:
    """JSON, with a line for each candidate."""
    head = "".join(
        f"  {json.dumps(name)}: {json.dumps(value)},\n" for name, value in contents.items() if name != "costs"
    )
    costs = ",\n".join(f"    {json.dumps(name)}: {json.dumps(cost)}" for name, cost in contents["costs"].items())
    return f'{{\n{head}  "costs": {{\n{costs}\n  }}\n}}\n'


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=700, help="how many to draw")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--timings", type=Path, help="keep the timings here; if the file exists, fit to it, with no GPU"
    )
    parser.add_argument("--out", type=Path, default=CU / "auto" / "costs.json")
    options = parser.parse_args()
    is_timed = options.timings and options.timings.exists()
    timed = json.loads(options.timings.read_text()) if is_timed else measured(options.shapes, options.seed)
    if options.timings and not is_timed:
        write_atomically(options.timings, json.dumps(timed))
    write_atomically(options.out, as_text(fitted(timed)))
