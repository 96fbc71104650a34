"""Every rung in cu/gemv is right on tiny, tall, wide and odd shapes."""

import itertools

import pytest

from harness.frontends.dispatch import resolve
from harness.kernels.catalog import rungs
from harness.model.problem import Problem

each_rung = pytest.mark.parametrize("kernel", rungs("gemv") + resolve(["auto"]), ids=lambda kernel: kernel.name)


def gemv(m, n, *scalars, **layout):
    return Problem(m, 1, n, *scalars, op="gemv", **layout)


@each_rung
def test_tiny_sizes_and_scalars(assert_right, worker, kernel):
    problems = [gemv(m, n, 0.7, 1.3) for m, n in itertools.product((0, 1, 2, 3, 5, 9), repeat=2)]
    problems += [gemv(35, 79, *scalars) for scalars in itertools.product((0, 1, 0.7), (0, 1, 1.3))]
    assert_right(worker, kernel, problems)


@each_rung
@pytest.mark.parametrize("misalign", [0, 1])
def test_tall_wide_and_odd(assert_right, worker, kernel, misalign):
    shapes = [(3001, 7), (130, 301), (67, 1025), (9, 4099), (2, 70001), (1, 65536)]
    assert_right(worker, kernel, [gemv(*shape, 0.7, 1.3) for shape in shapes], misalign=misalign)


@each_rung
def test_transposed_and_strided(assert_right, worker, kernel):
    assert_right(worker, kernel, [gemv(68, 40, trans_a=True), gemv(35, 19, 1, 1.3, lda=21, ldb=3, ldc=2)])


def test_a_wide_matrix_is_cut_into_slices(assert_right, worker):
    (kernel,) = resolve(["gemv_vectorized"])
    wide, tall = assert_right(worker, kernel, [gemv(2, 70001, 0, 1.3), gemv(70001, 2)])
    assert wide.scratch_bytes > 0
    assert tall.scratch_bytes == 0


@pytest.mark.gpu
def test_past_2_to_the_31_elements(assert_right, gpu):
    for kernel in rungs("gemv"):
        assert_right(gpu, kernel, [gemv(46400, 46400)])
