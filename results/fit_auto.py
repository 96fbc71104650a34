"""Makes the constants of `auto`'s cost model again: times every candidate on this GPU, and fits costs.json."""

import argparse
import itertools
import json
import statistics
from collections import defaultdict
from collections.abc import Sequence
from ctypes import byref
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from scipy.optimize import least_squares

from harness.auto.chooser import Candidate, Chooser, candidates, native_card, native_problem
from harness.auto.costs import COSTS_FILE, Cost, CublasCost, Fit, Work, published_fit
from harness.auto.structs import NativeCublasCost, library
from harness.backends.opening import open_backend
from harness.model.device import Device
from harness.model.problem import Problem
from harness.model.target import Target
from harness.system.files import write_atomically

PULL = 0.05  # of each constant towards its first guess, against the squared error of a logarithm
TOO_HIGH = 4  # the weight of an error that makes cuBLAS look slower than it is
ARCHS = (90, 80, 75)  # a Hopper card runs the older ones' kernels too


class Sample(NamedTuple):
    work: Work
    microseconds: float
    weight: float  # the best time for the problem, over this one


def first_guess(candidate: Candidate) -> Cost:
    area, resident = candidate.rows * candidate.cols / candidate.cluster, candidate.blocks_per_sm
    turn, idle = area * candidate.depth / candidate.rate, 0.1 if resident == 1 else 0.7 * resident
    return Cost(1.5, 0.8 / resident, area / 8000, turn, idle, 0.2, area / 16000, 0.03, 1.1, 1.1, 2.0, 2.0, 1.5)


def choosers(device: Device, fit: Fit) -> dict[int, Chooser]:
    """A candidate that the fit does not know yet gets its first guess."""
    costs = {each.name: fit.costs.get(each.name) or first_guess(each) for each in candidates()}
    whole = msgspec.structs.replace(fit, costs=costs)
    return {arch: Chooser(replace(device, arch=arch), whole) for arch in ARCHS}


def measured(shapes: int, seed: int) -> dict[str, Any]:
    from results.auto_timings import drawn_shapes, timings  # which needs PyCUDA

    gpu: Any = open_backend(Target("cuda"))
    try:
        problems = list(itertools.islice(drawn_shapes(seed), shapes))
        rows = timings(gpu, problems, list(choosers(gpu.device, published_fit()).values()))
    finally:
        gpu.close()
    ceilings = {name: round(rate) for name, rate in gpu.device.ceilings.items()}
    return {"card": gpu.device.name, "processors": gpu.device.processors, "ceilings": ceilings, "rows": rows}


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.3g}") for value in values]


def _fitted_cost(candidate: Candidate, samples: Sequence[Sample]) -> Cost:
    guess = np.array(first_guess(candidate))
    if not samples:
        return Cost(*_rounded(guess))
    works, times, weights = (np.array(column, float) for column in zip(*samples, strict=True))

    def errors(logs: np.ndarray) -> np.ndarray:
        cost, model = guess * np.exp(logs), np.empty(len(works))
        library().ladder_microseconds(works.ctypes.data, len(works), cost.ctypes.data, model.ctypes.data)
        return np.concatenate([weights * np.log(model / times), PULL * logs])

    return Cost(*_rounded(guess * np.exp(least_squares(errors, np.zeros(len(guess)), loss="soft_l1", f_scale=0.15).x)))


def _fitted_cublas(rows: list[dict[str, Any]], device: Device, fit: Fit) -> CublasCost:
    card, problems = native_card(device, fit), [native_problem(Problem(**row["shape"])) for row in rows]
    times = np.array([row["cublas"] for row in rows])

    def errors(logs: np.ndarray) -> np.ndarray:
        cost = NativeCublasCost(*np.exp(logs))
        model = [library().ladder_cublas_microseconds(byref(card), byref(each), byref(cost)) for each in problems]
        error = np.log(model / times)
        return np.where(error > 0, TOO_HIGH * error, error)

    return CublasCost(*_rounded(np.exp(least_squares(errors, np.zeros(len(CublasCost._fields))).x)))


def _timed(row: dict[str, Any], chooser: Chooser) -> list[tuple[Any, float]]:
    """The choices for a row's problem that were timed, each with its microseconds."""
    times = {(name, cut): time for name, cut, time in row["times"]}
    listed = chooser.choices(Problem(**row["shape"]))
    return [(each, times[key]) for each in listed if (key := (each.candidate.name, each.cut)) in times]


def _card(data: dict[str, Any]) -> Device:
    return Device("cuda", data["card"], 0, 90, data["processors"], 227 * 1024)


def fitted(data: dict[str, Any]) -> Fit:
    start = Fit(data["card"], data["processors"], data["ceilings"], CublasCost(1, 1, 1, 1), {})
    samples, of_archs = defaultdict(list), choosers(_card(data), start).values()
    for row in data["rows"]:
        of_row = {}
        for timed in (_timed(row, chooser) for chooser in of_archs):
            for choice, time in timed:
                of_row[choice.candidate, choice.cut] = Sample(choice.work, time, min(each for _, each in timed) / time)
        for (candidate, _), sample in of_row.items():
            samples[candidate].append(sample)
    costs = {each.name: _fitted_cost(each, samples[each]) for each in candidates()}
    return msgspec.structs.replace(start, cublas=_fitted_cublas(data["rows"], _card(data), start), costs=costs)


def print_losses(data: dict[str, Any], fit: Fit) -> None:
    """Tells how much slower the model's choice is than the best that was timed."""
    for arch, chooser in choosers(_card(data), fit).items():
        contests = [timed for row in data["rows"] if (timed := _timed(row, chooser))]
        chosen = (min(timed, key=lambda each: each[0].microseconds)[1] for timed in contests)
        losses = [time / min(each for _, each in timed) for time, timed in zip(chosen, contests, strict=True)]
        print(f"sm_{arch}: {statistics.geometric_mean(losses):.3f} times the best time, and {max(losses):.2f} at worst")


def as_text(fit: Fit) -> str:
    """JSON, with a line for each candidate."""
    fields = msgspec.to_builtins(fit)
    costs = ",\n".join(f"    {json.dumps(name)}: {json.dumps(cost)}" for name, cost in fields.pop("costs").items())
    head = "".join(f"  {json.dumps(name)}: {json.dumps(value)},\n" for name, value in fields.items())
    return f'{{\n{head}  "costs": {{\n{costs}\n  }}\n}}\n'


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=700, help="how many to draw")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--timings", type=Path, help="keep the timings here; if the file exists, fit to it, with no GPU"
    )
    parser.add_argument("--out", type=Path, default=COSTS_FILE)
    options = parser.parse_args()
    is_timed = options.timings and options.timings.exists()
    timed = json.loads(options.timings.read_text()) if is_timed else measured(options.shapes, options.seed)
    if options.timings and not is_timed:
        write_atomically(options.timings, json.dumps(timed))
    new_fit = fitted(timed)
    print_losses(timed, new_fit)
    write_atomically(options.out, as_text(new_fit))
