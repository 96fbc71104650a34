"""The split rungs are SGEMM on any data, and ordinary data does not need their repair pass."""

from dataclasses import replace

import numpy as np
import pytest

from harness.frontends.dispatch import resolve
from harness.kernels.catalog import CUBLAS
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.run.jobs import benchmark
from harness.verify.distributions import DISTRIBUTIONS
from tests.cu.planners import WithoutRepair

each_rung = pytest.mark.parametrize("kernel", resolve(["split_fp16_*"]), ids=lambda kernel: kernel.name)


def run_on(worker, kernel, tmp_path, a, b):
    if not worker.device.supports(kernel.needs):
        pytest.skip(f"needs {kernel.needs}")
    np.savez(tmp_path / "inputs.npz", a=a.astype(np.float32), b=b.astype(np.float32))
    problem = Problem(len(a), b.shape[1], len(b))
    return benchmark(worker, kernel, problem, RunSettings(time=False, inputs=tmp_path / "inputs.npz"))


@each_rung
@pytest.mark.parametrize("data", DISTRIBUTIONS)
def test_every_kind_of_data(assert_right, worker, kernel, data):
    assert_right(worker, kernel, [Problem(70, 60, 3), Problem(60, 70, 200, 0.7, 1.3)], data=data)


@each_rung
def test_positive_data_with_a_long_k(assert_right, worker, kernel):
    on_the_gpu = worker.device.timed
    (result,) = assert_right(worker, kernel, [Problem(16, 16, 32768 if on_the_gpu else 2048)], data="positive")
    assert result.error_ratio < 16


@each_rung
def test_a_few_doubtful_sums_are_mended_in_place(worker, kernel, tmp_path):
    a, b = np.random.default_rng(1).uniform(0.5, 1, (2, 64, 64))
    a[5, 9], a[5, :9], a[5, 10:] = 1, 2.0**-40 * a[5, :9], 2.0**-40 * a[5, 10:]
    b[9, 7] = 0  # so C[5, 7], and only that, is made of values that the split has lost
    assert run_on(worker, replace(kernel, planner=WithoutRepair(kernel.planner)), tmp_path, a, b).status == "pass"


@each_rung
def test_one_large_term_does_not_cut_off_the_others(worker, kernel, tmp_path):
    """A plain FP32 loop rounds each small term almost exactly, so the limit is 16. A tensor core truncates them."""
    a, b = np.full((16, 64), 2.0**-12), np.full((64, 16), 2.0**-11 * 0.995)
    a[:, 0] = b[0] = 1
    result = run_on(worker, kernel, tmp_path, a, b)
    assert (result.status, result.error_limit) == ("pass", 16)
    assert 6 < result.error_ratio < 11


@each_rung
def test_the_worst_data_known(worker, kernel, tmp_path):
    """As above, with the large term that the split treats worst. Adding up every 64 terms would score 20."""
    almost = 1 - 2.0**-11
    a, b = np.full((16, 64), 2.0**-12), np.full((64, 16), 2.0**-11 * almost)
    a[:, 1:5] = b[5:9] = 1
    a[:, 5:9] = b[1:5] = 2.0**-23 * almost
    a[:, 0] = b[0] = 1 + 2.0**-11 - 2.0**-23 * np.arange(1, 32, 2)
    result = run_on(worker, kernel, tmp_path, a, b)
    assert (result.status, result.error_limit, round(result.error_ratio)) == ("pass", 16, 12)


@each_rung
@pytest.mark.parametrize("step", [0, 7, 15, 16, 18])
def test_the_guard_sees_a_loss_at_any_step(worker, kernel, tmp_path, step):
    a, b = np.random.default_rng(step).uniform(0.5, 1, (2, 16, 19 * 64))
    a[5] = 0
    a[5, 64 * step + 3] = 2.0**-40 / 3  # all that row 5 of C is made of, and lost to the split
    assert run_on(worker, kernel, tmp_path, a, b.T).status == "pass"


@each_rung
def test_scales_that_change_at_every_step(worker, kernel, tmp_path):
    rng = np.random.default_rng(2)
    sizes = np.repeat(2.0 ** np.array([0, 40, -40, 3, -100, 0]), 64)
    a, b = rng.uniform(-1, 1, (40, 384)) * sizes, rng.uniform(-1, 1, (384, 70)) / sizes[:, None] * rng.uniform(1, 9, 70)
    a[:, 64:128] = 0
    assert run_on(worker, kernel, tmp_path, a, b).status == "pass"


@each_rung
def test_scales_that_change_at_every_run_need_no_repair(worker, kernel, tmp_path):
    rng = np.random.default_rng(2)
    a, b = (rng.uniform(-1, 1, (20, 4, 1024)) * 2.0 ** rng.integers(-6, 7, (20, 4, 1)) for _ in range(2))
    a[:, 1] = a[3] = 0
    crippled = replace(kernel, planner=WithoutRepair(kernel.planner))
    assert run_on(worker, crippled, tmp_path, a.reshape(20, -1), b.reshape(20, -1).T).status == "pass"


@each_rung
@pytest.mark.parametrize(
    ("data", "status"),
    [("uniform", "pass"), ("normal", "pass"), ("relu", "pass"), ("huge-meets-zero", "fail"), ("non-finite", "fail")],
)
def test_which_data_needs_the_repair_pass(worker, kernel, data, status):
    if not worker.device.supports(kernel.needs):
        pytest.skip(f"needs {kernel.needs}")
    problem = Problem(2048, 2048, 1024) if worker.device.timed else Problem(64, 64, 256)
    crippled = replace(kernel, planner=WithoutRepair(kernel.planner))
    assert benchmark(worker, crippled, problem, RunSettings(seed=1, time=False, data=data)).status == status


@each_rung
def test_scratch_is_little_more_than_the_inputs(assert_right, worker, kernel):
    (result,) = assert_right(worker, kernel, [Problem(128, 192, 64)])
    assert 1 <= result.scratch_bytes / (4 * (128 + 192) * 64) <= 1.1


@pytest.mark.gpu
@each_rung
def test_half_the_error_of_cublas(assert_right, gpu, kernel):
    problem = Problem(1024, 1024, 1024)
    (ours,), (theirs,) = (assert_right(gpu, one, [problem]) for one in (kernel, CUBLAS))
    assert ours.norm_error <= theirs.norm_error / 2
