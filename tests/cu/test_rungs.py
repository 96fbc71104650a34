"""Every rung in cu/gemm is right on every kind of shape, in the emulator and on the GPU."""

import itertools

import pytest

from harness.kernels.catalog import CUBLAS, rungs
from harness.model.problem import Problem

TINY = (0, 1, 2, 3, 5, 9)

each_rung = pytest.mark.parametrize("kernel", rungs("gemm"), ids=lambda kernel: kernel.name)


@each_rung
def test_tiny_sizes(assert_right, worker, kernel):
    assert_right(worker, kernel, [Problem(m, n, k, 0.7, 1.3) for m, n, k in itertools.product(TINY, repeat=3)])


@each_rung
def test_alpha_and_beta(assert_right, worker, kernel):
    scalars = itertools.product((0, 1, 0.7), (0, 1, 1.3))
    assert_right(worker, kernel, [Problem(35, 79, 19, alpha, beta) for alpha, beta in scalars])


@each_rung
def test_whole_tiles_and_one_off(assert_right, worker, kernel):
    shapes = [(256, 128, 384), (127, 255, 63), (129, 257, 65), (128, 256, 33), (65, 33, 31), (132, 260, 36)]
    assert_right(worker, kernel, [Problem(*shape) for shape in shapes] + [Problem(128, 256, 64, 0.7, 1.3)])


@each_rung
def test_unaligned_pointers(assert_right, worker, kernel):
    assert_right(worker, kernel, [Problem(128, 256, 32, 1, 1.3)], misalign=1)


@each_rung
def test_transposes_and_leading_dimensions(assert_right, worker, kernel):
    flags = itertools.product((False, True), repeat=2)
    problems = [Problem(68, 72, 40, 0.7, 1.3, *transposed) for transposed in flags]
    problems += [Problem(35, 79, 19, 1, beta, lda=21, ldb=84, ldc=81) for beta in (0, 1.3)]
    assert_right(worker, kernel, problems)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "problem",
    [Problem(4095, 4097, 4093, 0.7, 1.3), Problem(46400, 46400, 9), Problem(5_000_003, 5, 7)],
    ids=["odd", "past 2^31 elements", "millions of rows"],
)
def test_large(assert_right, gpu, problem):
    for kernel in [*rungs("gemm"), CUBLAS]:
        if gpu.device.supports(kernel.needs):
            assert_right(gpu, kernel, [problem])


@pytest.mark.gpu
def test_cublas_takes_every_layout(assert_right, gpu):
    flags = itertools.product((False, True), repeat=2)
    problems = [Problem(35, 79, 19, 0.7, 1.3, *transposed, lda=40, ldb=84, ldc=81) for transposed in flags]
    problems += [Problem(m, n, k, 0.7, 1.3) for m, n, k in itertools.product((0, 1, 5), repeat=3)]
    problems += [Problem(35, 1, k, 0.7, 1.3, transposed, op="gemv") for transposed in (False, True) for k in (0, 19)]
    assert_right(gpu, CUBLAS, [*problems, Problem(35, 79, 19, 0, 1.3)])
