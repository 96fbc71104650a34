"""One set of inputs with everything that judges it. The kernels of a run share the latest."""

import functools
from dataclasses import replace

import numpy as np

from harness.model.problem import Precision, Problem
from harness.model.settings import RunSettings
from harness.verify.distributions import data_for, uniform
from harness.verify.inputs import Inputs, random_inputs
from harness.verify.judge import Judge, Verdict, worst
from harness.verify.npz import file_inputs
from harness.verify.projection import Projection
from harness.verify.sampling import judged_members


class Case:
    def __init__(self, inputs: Inputs, is_uniform: bool, seed: int, precision: Precision = "fp32") -> None:
        self.inputs, self.seed = inputs, seed
        indices = judged_members(inputs.problem, seed)
        members = zip(indices, inputs.members(indices), strict=True)
        self.judges = {index: Judge(member, is_uniform, seed, precision) for index, member in members}

    def verdict(self, got: np.ndarray, index: int = 0) -> Verdict:
        """Judge the output of one member of the batch."""
        verdict = self.judges[index](got) if index in self.judges else Verdict()
        return verdict if len(self.judges) == self.inputs.problem.batch else replace(verdict, sampled=True)

    @functools.cached_property
    def projection(self) -> Projection:
        projection = Projection(self.inputs.problem, self.seed, self.judges[0].precision)
        if self.inputs.operation.output in self.inputs.storage:
            projection.inputs = projection.inputs.with_blank_output()
        return projection


Examiner = Case | Projection


def examine(examiner: Examiner, storage: np.ndarray) -> Verdict:
    """Judge every matrix in the output's storage."""
    problem, verdicts = examiner.inputs.problem, []
    for index, got in enumerate(examiner.inputs.output.views(storage)):
        verdict = examiner.verdict(got, index)
        if verdict.fault and problem.batch > 1:
            return replace(verdict, fault=replace(verdict.fault, when=f"in product {index} of the batch"))
        verdicts.append(verdict)
    return worst(verdicts)


_latest: dict[object, Case] = {}


def case_for(problem: Problem, settings: RunSettings) -> Case:
    path, seed = settings.inputs, settings.seed
    key = (problem, settings.data, path, path and path.stat().st_mtime_ns, seed, settings.precision, settings.zero_c)
    if key not in _latest:
        _latest.clear()  # first, since two may not fit the memory
        if path:
            inputs = file_inputs(problem, path)
        else:
            data = data_for(problem.algebra, settings.data)
            inputs = random_inputs(problem, data, seed, data.a if problem.algebra.is_exact else uniform)
        inputs = inputs.with_blank_output() if settings.zero_c else inputs
        _latest[key] = Case(inputs, settings.data == "uniform" and path is None, seed, settings.precision)
    return _latest[key]
