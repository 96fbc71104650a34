"""The judge is handed results, right and wrong, with no kernel involved."""

import numpy as np
import pytest

from harness.frontends.dispatch import resolve
from harness.model.fault import Fault, FaultKind
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.run.benchmark import Run
from harness.verify import sampling
from harness.verify.distributions import DISTRIBUTIONS
from harness.verify.inputs import Inputs, random_inputs
from harness.verify.judge import Judge, Verdict
from harness.verify.projection import Projection

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def case(data="uniform", problem=Problem(20, 30, 64)):  # noqa: B008 (frozen)
    inputs = random_inputs(problem, DISTRIBUTIONS[data], seed=1)
    return Judge(inputs, data == "uniform", seed=1), inputs.matrix("A"), inputs.matrix("B")


def sequential(a, b):
    return np.cumsum(a[:, None, :] * b.T[None], axis=2)[:, :, -1]


def to_tf32(x):
    return (x.view(np.uint32) & 0xFFFFE000).view(np.float32)


@pytest.mark.parametrize("data", DISTRIBUTIONS)
def test_honest_fp32_passes_and_tf32_fails_on_every_kind_of_data(data):
    judge, a, b = case(data)
    assert judge(sequential(a, b)).fault is None
    assert judge(a @ b).fault is None
    if data != "tiny":  # where products underflow, TF32 is within the allowance for that
        assert "are wrong" in str(judge(to_tf32(a) @ to_tf32(b)).fault)


@pytest.mark.parametrize("units", [15, 17])
def test_the_limit_is_sixteen_units_of_that_element(units):
    judge, a, b = case()
    got = (a.astype(float) @ b).astype(np.float32)
    got[3, 4] += units * 2.0**-23 * (abs(a) @ abs(b))[3, 4]
    verdict = judge(got)
    assert verdict.error_ratio == pytest.approx(units, abs=0.3)
    assert ("1 of 600 elements are wrong; C[3, 4]" in str(verdict.fault)) == (units > 16)


def test_other_data_is_held_to_four_times_a_sequential_sum():
    judge, a, b = case("positive", Problem(6, 6, 32768))
    score = judge(sequential(a, b)).error_ratio
    assert score > 16
    assert judge.limit == pytest.approx(4 * score)
    assert judge((a.astype(float) @ b * (1 + 5 * score * 2.0**-23)).astype(np.float32)).fault


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1.0])
@pytest.mark.parametrize("got", [np.nan, np.inf, -np.inf, 1.0])
def test_non_finite_values_match_by_class_and_sign(value, got):
    judge = Judge(Inputs.of(Problem(1, 1, 2), np.float32([[value, 0]]), np.float32([[1], [1]])), False, seed=1)
    assert (judge(np.float32([[got]])).fault is None) == (str(got) == str(value))


def test_a_nan_in_one_row_excuses_no_other():
    a = np.float32([[np.nan, 1], [2, 3]])
    judge = Judge(Inputs.of(Problem(2, 1, 2), a, np.float32([[1], [1]])), False, seed=1)
    assert judge(np.float32([[np.nan], [5]])).fault is None
    assert "C[1, 0] is 6" in str(judge(np.float32([[np.nan], [6]])).fault)


def test_only_a_sum_that_can_overflow_is_exempt():
    judge = Judge(Inputs.of(Problem(2, 1, 2), np.float32([[3e38, -3e38], [1e38, -1e38]]), np.ones((2, 1))), False, 1)
    assert judge(np.float32([[np.inf], [0]])).fault is None
    assert judge(np.float32([[0], [np.inf]])).fault


def test_a_sample_still_finds_a_nan_anywhere(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_MULTIPLY_ADDS", 0)
    judge, a, b = case(problem=Problem(300, 200, 8))
    assert (judge(a @ b).sampled, judge(a @ b).fault) == (True, None)
    row, col = np.argwhere(judge.ratios(a @ b + 1) == 0)[100]  # outside the sample
    got = a @ b
    got[row, col] = np.nan
    assert f"C[{row}, {col}] is nan" in str(judge(got).fault)


@pytest.mark.parametrize("transposed", [False, True])
def test_the_projection_finds_one_element_and_two_that_are_swapped(transposed):
    projection = Projection(Problem(70, 90, 33, 0.7, 1.3, transposed, transposed), seed=1)
    a, b, c = map(projection.inputs.matrix, "ABC")
    assert set(np.unique(a)) == {-3, -1, 1, 3}
    right = 2 * a @ b - c
    assert projection.verdict(right).fault is None
    one, swapped = right.copy(), right.copy()
    one[69, 41] += 1
    swapped[5, [0, 1]] = right[5, [1, 0]]
    assert "C[69, 41]" in str(projection.verdict(one).fault)
    assert "C[5, 0]" in str(projection.verdict(swapped).fault)


@pytest.mark.parametrize(("name", "status"), [("cublas_tf32", "unverified"), ("cublas", "fail"), ("naive", "fail")])
def test_only_the_tf32_row_keeps_its_speed_over_the_limit(name, status):
    verdict = Verdict(Fault(FaultKind.WRONG_VALUE, "wrong"), error_ratio=400, error_limit=16)
    result = Run(verdict, figures={"median_ms": 1.0}).result(*resolve([name]), Problem(1, 1, 1), RunSettings(), "card")
    assert (result.status, result.error_ratio, result.median_ms) == (status, 400, None if status == "fail" else 1.0)
