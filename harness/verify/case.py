"""One set of inputs with everything that judges it. The kernels of a run share the latest."""

import functools
from pathlib import Path

from harness.model.problem import Problem
from harness.verify.algebra_case import AlgebraJudge, algebra_inputs
from harness.verify.distributions import distribution
from harness.verify.inputs import Inputs, file_inputs, random_inputs
from harness.verify.judge import Judge
from harness.verify.projection import Projection


class Case:
    def __init__(self, inputs: Inputs, signed_uniform: bool, seed: int) -> None:
        self.inputs, self.seed = inputs, seed
        ordinary = inputs.problem.algebra.is_ordinary
        self.judge = Judge(inputs, signed_uniform, seed) if ordinary else AlgebraJudge(inputs, signed_uniform)

    @functools.cached_property
    def projection(self) -> Projection:
        return Projection(self.inputs.problem, self.seed)


_latest: dict[object, Case] = {}


def case_for(problem: Problem, data: str, path: Path | None, seed: int) -> Case:
    key = (problem, data, path, path and path.stat().st_mtime_ns, seed)
    if key not in _latest:
        _latest.clear()  # first, since two may not fit the memory
        if path:
            inputs = file_inputs(problem, path)
        elif problem.algebra.is_ordinary:
            inputs = random_inputs(problem, distribution(data), seed)
        else:
            inputs = algebra_inputs(problem, seed)
        _latest[key] = Case(inputs, data == "uniform" and path is None, seed)
    return _latest[key]
