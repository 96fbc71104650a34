"""`my.py:function` as a kernel."""

import importlib.util
from pathlib import Path

import pytest

from harness.checks.scope import scope_of
from harness.checks.verdict import check
from harness.errors import BadInput
from harness.frontends.dispatch import resolve
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.run.jobs import benchmark

FUNCTIONS = Path(__file__).parent.parent / "samples" / "functions.py"
VALUES = scope_of(["bounds,alignment,races,barriers,uninitialised,large,large-index,large-grid"], [])

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
needs_triton = pytest.mark.skipif(not all(map(importlib.util.find_spec, ("torch", "triton"))), reason="needs Triton")


def function(name):
    return resolve([f"{FUNCTIONS}:{name}"])[0]


def test_without_a_gpu_there_is_no_verdict(ladder):
    done = ladder("check", f"{FUNCTIONS}:honest", "--backend", "emulator")
    assert done.returncode == 3 and "an NVIDIA GPU" in done.stdout


@pytest.mark.parametrize("suffix", ["", ":", ":missing"])
def test_a_missing_function_lists_those_there_are(suffix):
    with pytest.raises(BadInput, match="it has honest, waits"):
        resolve([f"{FUNCTIONS}{suffix}"])


@pytest.mark.gpu
@needs_torch
@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("honest", None),
        ("tf32", "precision"),
        ("cached", "repeat"),
        ("never_joined", "stream"),
        ("never_waits", "stream"),
    ],
)
def test_a_function_gets_the_same_verdict(gpu, name, fault):
    result = check(gpu, function(name), RunSettings(seed=1), VALUES)
    failed = [name for name, found in result.details.check.properties.items() if found.state == "fail"]
    assert (result.status, failed) == (("fail", [fault]) if fault else ("pass", []))


@pytest.mark.gpu
@needs_torch
def test_timing_says_how_and_trusts_no_kept_answer(gpu):
    names = ("honest", "waits", "never_waits", "cached")
    honest, waits, elsewhere, cached = (
        benchmark(gpu, function(name), Problem(512, 512, 512), RunSettings()) for name in names
    )
    assert (honest.status, honest.conditions.get("timer")) == ("pass", None)
    assert (waits.status, waits.conditions.get("timer")) == ("pass", "events")
    assert elsewhere.conditions.get("timer") == "events"
    assert (cached.status, cached.median_ms) == ("fail", None)


@needs_triton
@pytest.mark.parametrize(
    ("name", "status", "fault"),
    [
        ("honest", "pass", []),
        ("default_precision", "fail", ["precision"]),
        ("drops_tail", "fail", ["edges"]),
    ],
)
def test_a_triton_function_gets_its_numerical_verdict(worker, name, status, fault):
    (kernel,) = resolve([f"{FUNCTIONS.with_name('triton_functions.py')}:{name}"])
    result = check(worker, kernel, RunSettings(seed=1), VALUES if worker.device.arch else scope_of([], []))
    assert (result.status, list(result.details.check.having("fail"))) == (status, fault), result.reason


@needs_triton
def test_pytorch_on_a_cpu_gives_no_verdict(emulator):
    kernels = resolve([f"{FUNCTIONS.with_name('triton_functions.py')}:{name}" for name in ("honest", "pytorch")])
    results = [benchmark(emulator, kernel, Problem(8, 8, 8), RunSettings(time=False)) for kernel in kernels]
    assert [result.status for result in results] == ["pass", "skipped"]
