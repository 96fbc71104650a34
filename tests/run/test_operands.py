"""Kernels on operands of 16 bits, of two types, and in batches."""

from dataclasses import replace

import pytest

from harness.frontends.dispatch import resolve
from harness.kernels.catalog import CUBLAS, kernel_from_file
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.run.jobs import benchmark
from harness.system.paths import CU

UNTIMED = RunSettings(seed=1, time=False)
PUT = "put(C, M, N, row, col, alpha, sum, beta);"
BATCH = Problem(7, 5, 3, 0.7, 1.3, batch=3)


@pytest.fixture
def k1_with(tmp_path):
    def write(old, new, name="mine.cu"):
        text = (CU / "portable" / "k1.cu").read_text().replace("../include/", "")
        assert old in text
        (tmp_path / name).write_text(text.replace(old, new))
        return kernel_from_file(tmp_path / name)

    return write


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
@pytest.mark.parametrize("name", ["k0", "k1", "k2", "k3", "k4"])
def test_each_portable_kernel_in_each_type(worker, name, dtype):
    for problem in (Problem(35, 79, 19, dtype=dtype), Problem(33, 17, 301, 0.7, 1.3, dtype=dtype)):
        assert benchmark(worker, *resolve([name]), problem, UNTIMED).status == "pass"


@pytest.mark.gpu
@pytest.mark.parametrize(
    "kind", [("float16", None), ("bfloat16", None), ("float64", None), ("float16", "float32")], ids=str
)
def test_cublas_in_each_type(gpu, kind):
    shapes = [
        Problem(35, 79, 19, 0.7, 1.3, True, False),
        Problem(64, 48, 1024, ldc=56),
        Problem(9, 1, 40, op="gemv"),
        BATCH,
        Problem(35, 79, 19, 0.7, 1.3, trans_b=True, lda=24, ldb=20, ldc=40, trans_c=True),
        replace(BATCH, trans_c=True, batch_strides=(22, 0, 40)),
    ]
    for problem in shapes:
        result = benchmark(gpu, CUBLAS, replace(problem, dtype=kind[0], c_dtype=kind[1]), UNTIMED)
        assert result.status == "pass", f"{problem}: {result.reason}"


@pytest.mark.parametrize("name", ["k0", "k2"])
@pytest.mark.parametrize(
    ("more", "settings"),
    [
        ({"c_dtype": "float32", "ldc": 81, "trans_a": True}, {}),
        ({"lda": 21, "ldc": 81}, {"misalign": 1}),
        ({}, {"streams": 3}),
        ({}, {"data": "non-finite"}),
    ],
    ids=str,
)
def test_16_bits_in_any_layout(worker, name, more, settings):
    problem = Problem(35, 79, 19, 0.7, 1.3, dtype="float16", **more)
    result = benchmark(worker, *resolve([name]), problem, replace(UNTIMED, **settings))
    assert (result.status, result.problem.c_dtype) == ("pass", problem.c_dtype), result.reason


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (PUT, "", "never written"),
        (PUT, PUT + " C[M * N] = to_output(0);", "past the end of C, at element 2,765"),
        (PUT, PUT + " C[-1] = to_output(0);", "before the start of C, at element -1"),
        (PUT, PUT + " if (row == M - 1 && col == N - 1) ((InputElement*)A)[M * K - 1] = to_output(2);", "its input A"),
    ],
)
def test_a_wrong_16_bit_kernel_fails(worker, k1_with, old, new, words):
    result = benchmark(worker, k1_with(old, new), Problem(35, 79, 19, dtype="float16"), UNTIMED)
    assert (result.status, words in result.reason) == ("fail", True), result.reason


@pytest.mark.parametrize(("dtype", "status", "words"), [("float16", "pass", "FP16"), ("bfloat16", "fail", "are wrong")])
def test_sums_in_16_bits_are_accepted_where_c_is_half_and_that_is_said(worker, k1_with, dtype, status, words):
    kernel = k1_with("add(sum, ", "add(from_output(to_output(sum)), ")
    result = benchmark(worker, kernel, Problem(35, 79, 19, dtype=dtype), UNTIMED)
    assert (result.status, words in result.reason) == (status, True), result.reason


def test_a_portable_file_without_stored_types_is_skipped_in_16_bits(emulator):
    kernel = kernel_from_file(CU.parent / "tests" / "released" / "files" / "portable.cu")
    result = benchmark(emulator, kernel, Problem(4, 4, 4, dtype="float16"), UNTIMED)
    assert (result.status, "InputElement" in result.reason) == ("skipped", True)


@pytest.mark.parametrize("name", ["coalesced", "auto"])
@pytest.mark.parametrize("more", [{}, {"batch_strides": (0, 17, 40)}, {"trans_b": True, "ldc": 6, "beta": 0}], ids=str)
def test_a_batch(worker, name, more):
    result = benchmark(worker, *resolve([name]), replace(BATCH, **more), UNTIMED)
    assert (result.status, result.batch) == ("pass", 3), result.reason


def test_a_batch_is_judged_to_its_last_product_and_between_them(worker, k1_with):
    tired = k1_with(PUT, "static int stores; if (atomicAdd(&stores, 1) < 2 * M * N) " + PUT)
    assert benchmark(worker, tired, BATCH, UNTIMED).reason.startswith("in product 2 of the batch: 35 of 35")
    spill_once = "static int calls; if (row + col == 0 && !atomicAdd(&calls, 1)) C[M * N] = 0;"
    spilling = k1_with(PUT, spill_once + PUT, "spilling.cu")
    assert "between the rows" in benchmark(worker, spilling, replace(BATCH, batch_strides=(21, 15, 40)), UNTIMED).reason


def test_a_batch_counts_all_its_work_and_a_shared_matrix_once():
    problem = replace(BATCH, batch_strides=(0, 15, 35), dtype="float16", c_dtype="float32")
    assert (problem.multiply_adds, problem.least_bytes) == (3 * 105, 2 * 21 + 3 * 2 * 15 + 2 * 3 * 4 * 35)
