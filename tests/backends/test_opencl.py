"""The OpenCL back end, on POCL."""

import json

import numpy as np
import pytest

from harness.frontends.dispatch import resolve
from harness.kernels.catalog import kernel_from_file
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.run.jobs import benchmark
from harness.system.paths import CU

pytest_plugins = ["tests.pocl"]

PROBLEM = Problem(35, 79, 19)
PUT = "put(C, M, N, row, col, alpha, sum, beta);"


@pytest.fixture
def edited(tmp_path):
    def write(old, new):
        text = (CU / "portable" / "k1.cu").read_text().replace("../include/", "")
        assert old in text
        (tmp_path / "my folder").mkdir(exist_ok=True)
        (tmp_path / "my folder" / "mine.cu").write_text(text.replace(old, new))
        return kernel_from_file(tmp_path / "my folder" / "mine.cu")

    return write


@pytest.mark.parametrize(
    ("new", "status", "words"),
    [
        (PUT + " C[M * N] = 0;", "fail", "past the end of C, at element 2,765"),
        (PUT + " if (row == M - 1 && col == N - 1) ((GLOBAL float*)A)[0] = 2;", "fail", "its input A"),
        ("nonsense;", "error", "mine.cu:"),
        ("while (*(volatile GLOBAL const float*)A != 7) {}", "error", "hung"),
    ],
    ids=["overrun", "writes A", "does not compile", "hangs"],
)
def test_a_faulty_kernel_is_caught_and_gets_no_speed(opencl, edited, new, status, words):
    result = benchmark(opencl, edited(PUT, new), PROBLEM, RunSettings(timeout=1 if words == "hung" else None))
    assert (result.status, result.median_ms) == (status, None)
    assert words in result.reason


def test_an_edited_file_is_compiled_again(opencl, edited):
    statuses = []
    for loop in ("k < K", "k < K - 1"):
        statuses.append(benchmark(opencl, edited("k < K", loop), PROBLEM, RunSettings(time=False)).status)
        opencl.stop()
    assert statuses == ["pass", "fail"]


@pytest.mark.parametrize(("dtype", "epilogue"), [("float32", "gelu"), ("float16", "silu")])
def test_a_bias_and_an_activation(opencl, dtype, epilogue):
    problem = Problem(35, 79, 19, 0.75, 1.25, dtype=dtype, bias=True, epilogue=epilogue)
    result = benchmark(opencl, resolve(["k2"])[0], problem, RunSettings(seed=1, time=False))
    assert result.status == "pass", result.reason


def test_a_cuda_kernel_is_skipped_with_the_cause(opencl):
    assert "CUDA only" in benchmark(opencl, resolve(["naive"])[0], PROBLEM, RunSettings()).reason


def test_buffers_stay_aligned_so_that_check_reaches_a_verdict(opencl):
    assert benchmark(opencl, resolve(["k0"])[0], PROBLEM, RunSettings(misalign=1, time=False)).status == "pass"


def test_bench_times_a_users_own_arrays(ladder, on_pocl, tmp_path):
    lengths = np.random.default_rng(1).integers(1, 99, (40, 40), np.int32)
    np.savez(tmp_path / "graph.npz", a=lengths, b=lengths)
    flags = ["--dtype", "int32", "--semiring", "min-plus", "--inputs", "graph.npz", "--json"]
    done = ladder("bench", "k4", *on_pocl, *flags)
    assert done.returncode == 0, done.stderr
    record = json.loads(done.stdout)
    (result,) = record["results"]
    assert (result["status"], result["dtype"], result["semiring"]) == ("pass", "int32", "min-plus")
    assert 0 < result["min_ms"] <= result["median_ms"]
    assert "PoCL" in record["environment"]["opencl"]


def test_doctor_lists_the_device_and_a_missing_one_is_status_3(ladder, opencl):
    assert f"{opencl.target.device}: {opencl.device.name[:12]}" in ladder("doctor").stdout
    done = ladder("bench", "--backend", "opencl", "--device", 99)
    assert done.returncode == 3
    assert "no OpenCL device 99" in done.stderr
