"""One judge serves every element type: honest sums pass, and cheaper ones stand out."""

import numpy as np
import pytest

from harness.errors import BadInput
from harness.model.dtypes import ELEMENT_TYPES
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.verify import sampling
from harness.verify.case import Case, case_for
from harness.verify.distributions import DISTRIBUTIONS
from harness.verify.inputs import Inputs, poison, random_inputs
from harness.verify.judge import Judge
from harness.verify.npz import file_inputs, problem_in_file
from harness.verify.projection import Projection

HALVES = ["float16", "bfloat16"]
each_half = pytest.mark.parametrize("dtype", HALVES)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def case(dtype, data="uniform", k=512, **more):
    inputs = case_for(Problem(24, 30, k, dtype=dtype, **more), RunSettings(seed=1, data=data)).inputs
    return Judge(inputs, data == "uniform", 1), *(inputs.matrix(name).astype(np.float32) for name in "AB")


def summed_in(dtype, a, b):
    total = np.zeros((len(a), b.shape[1]), dtype)
    for k in range(len(b)):
        total = (total.astype(np.float32) + np.outer(a[:, k], b[k])).astype(dtype)
    return total


@each_half
@pytest.mark.parametrize("data", DISTRIBUTIONS)
def test_fp32_sums_rounded_once_pass_on_every_kind_of_data(dtype, data):
    if dtype == "float16" and DISTRIBUTIONS[data].past_float16:
        with pytest.raises(BadInput, match="range of float16"):
            case(dtype, data)
    else:
        judge, a, b = case(dtype, data)
        assert judge(summed_in(np.float32, a, b).astype(dtype)).fault is None


@each_half
@pytest.mark.parametrize("data", ["uniform", "positive"])
def test_a_cheaper_accumulator_a_dropped_term_or_a_second_rounding_fails(dtype, data):
    judge, a, b = case(dtype, data, k=128)
    halves = [(a[:, part] @ b[part]).astype(dtype).astype(np.float32) for part in (slice(64), slice(64, None))]
    for wrong in (summed_in(dtype, a, b), a[:, 1:] @ b[1:], sum(halves)):
        assert judge(wrong.astype(dtype)).fault


@pytest.mark.parametrize(("data", "k"), [("positive", 8192), ("uniform", 2**19)])
def test_sums_may_be_truncated_as_on_tensor_cores_only_where_the_operands_have_16_bits(data, k):
    judge, a, b = case("float16", data, k, c_dtype="float32")
    total = np.zeros((len(a), b.shape[1]))
    for first in range(0, k, 8):
        total += a[:, first : first + 8].astype(float) @ b[first : first + 8]
        total = (total.view(np.uint64) >> 29 << 29).view(float)
    assert judge(total.astype(np.float32)).fault is None
    assert judge((total * (1 + 2**-10 * (1 if data == "positive" else 16))).astype(np.float32)).fault
    as_floats = Judge(Inputs.of(Problem(*total.shape, k), a, b), data == "uniform", 1)
    assert as_floats(total.astype(np.float32)).fault


def test_a_c_that_is_truncated_and_not_rounded_fails():
    judge, a, b = case("bfloat16")
    assert judge(((a @ b).view(np.uint32) >> 16).astype(np.uint16).view("bfloat16")).fault


@each_half
def test_a_float32_c_gets_no_free_rounding(dtype):
    judge, a, b = case(dtype, c_dtype="float32")
    assert judge(a @ b).fault is None
    assert judge((a @ b).astype(dtype).astype(np.float32)).fault


@pytest.mark.parametrize(
    ("total", "right", "wrong"),
    [(65519, 65504, np.inf), (65521, np.inf, 65504), (120000, np.inf, 65504), (-70000, -np.inf, np.inf)],
)
def test_a_sum_past_float16_must_become_infinite(total, right, wrong):
    a, b = np.array([[total // 512, total % 512]]), np.array([[512], [1]])
    judge = Judge(Inputs.of(Problem(1, 1, 2, dtype="float16"), a, b), True, 1)
    assert [judge(np.float16([[got]])).fault is None for got in (right, wrong, np.nan)] == [True, False, False]


@each_half
def test_spacing_is_the_gap_to_the_next_value(dtype):
    values = np.arange(0x7BFF if dtype == "float16" else 0x7F7F, dtype=np.uint16).view(dtype).astype(float)
    assert (ELEMENT_TYPES[dtype].spacing(values[:-1]) == np.diff(values)).all()


@pytest.mark.parametrize("dtype", [*HALVES, "float32", "float64"])
def test_poison_is_a_nan_in_every_type(dtype):
    poison(array := np.zeros(3, dtype))
    assert np.isnan(array).all()


@each_half
def test_a_long_sum_stays_exact_in_the_projection_and_a_dropped_step_shows(dtype):
    projection = Projection(Problem(20, 30, 20_001, 0.5, 1, dtype=dtype), seed=1)
    a, b, c = (projection.inputs.matrix(name).astype(float) for name in "ABC")
    assert projection.verdict((2 * a @ b - c).astype(dtype)).fault is None
    assert projection.verdict((2 * a[:, 32:] @ b[32:] - c).astype(dtype)).fault


@each_half
def test_a_sampled_product_finds_a_nan_anywhere(monkeypatch, dtype):
    monkeypatch.setattr(sampling, "MOST_MULTIPLY_ADDS", 0)
    sampled = Case(random_inputs(Problem(200, 200, 8, dtype=dtype), DISTRIBUTIONS["uniform"], 1), True, 1)
    got = (sampled.inputs.matrix("A").astype(np.float32) @ sampled.inputs.matrix("B").astype(np.float32)).astype(dtype)
    assert (sampled.verdict(got).sampled, sampled.verdict(got).fault) == (True, None)
    got[101, 99] = np.nan
    assert (sampled.verdict(got).fault.mismatch.row, sampled.verdict(got).fault.mismatch.col) == (101, 99)


@each_half
def test_arrays_of_that_type_are_read_from_a_file(tmp_path, dtype):
    np.savez(path := tmp_path / "x.npz", a=np.full((2, 3), 1.5, dtype), b=np.ones((3, 4), dtype))
    assert file_inputs(problem_in_file(path, "gemm", 1, 0, dtype), path).matrix("A").tolist() == [[1.5] * 3] * 2
