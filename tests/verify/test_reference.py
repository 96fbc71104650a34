"""The patches, however they are cut, are the plain float64 product."""

from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harness.model.problem import Problem
from harness.operations import rounded
from harness.verify import sampling
from harness.verify.distributions import DISTRIBUTIONS
from harness.verify.inputs import random_inputs
from harness.verify.judge import Judge

SMALL = {"SIDE": 16, "PIECE": 64}
sizes, scalars = st.integers(0, 40), st.sampled_from([0.0, 1.0, -0.5])
problems = st.builds(Problem, sizes, sizes, st.integers(0, 90), scalars, scalars, st.booleans(), st.booleans())


@given(problems, st.sampled_from([1, 16]))
def test_patches_cover_c_once_with_the_right_values(problem, cores):
    inputs = random_inputs(problem, DISTRIBUTIONS["uniform"], seed=1)
    with mock.patch.multiple(rounded, **SMALL, CORES=cores), mock.patch.multiple(sampling, **SMALL):
        patches = Judge(inputs, True, seed=1).patches
    expected, unit = np.zeros((2, problem.m, problem.n))
    for patch in patches:
        expected[patch.rows, patch.cols] += patch.expected
        unit[patch.rows, patch.cols] += patch.unit
    a, b = (inputs.matrix(name).astype(float) for name in "AB")
    c = problem.beta * inputs.matrix("C").astype(float) if problem.beta else 0
    np.testing.assert_allclose(expected, problem.alpha * a @ b + c, atol=1e-12)
    np.testing.assert_allclose(unit, 2.0**-23 * (abs(problem.alpha) * abs(a) @ abs(b) + abs(c)), atol=1e-40)


def test_a_sample_holds_whole_lines_and_the_edges():
    inputs = random_inputs(Problem(300, 200, 50), DISTRIBUTIONS["uniform"], seed=1)
    with mock.patch.multiple(rounded, **SMALL), mock.patch.multiple(sampling, **SMALL, MOST_MULTIPLY_ADDS=0):
        patches = Judge(inputs, True, seed=1).patches
    whole, seen = inputs.matrix("A").astype(float) @ inputs.matrix("B"), np.zeros((300, 200), bool)
    for patch in patches:
        np.testing.assert_allclose(patch.expected, whole[patch.rows, patch.cols], atol=1e-12)
        seen[patch.rows, patch.cols] = True
    assert seen[[0, -2, -1]].all() and seen[:, [0, -2, -1]].all()
    assert 20 <= seen.all(axis=1).sum() <= 24
