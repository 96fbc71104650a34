"""Invented results, with round numbers so that a test can say what a picture must show."""

import itertools

import pytest

from harness.model.result import Result
from harness.records.record import Record

CEILINGS = {"fp32": 60_000, "split_wgmma": 240_000, "read": 3_000}
GFLOPS = {"first": 500, "second": 5_000, "third": 40_000, "tensor": 200_000, "cublas": 50_000}


def timed(kernel, size, gflops, **fields):
    m, n, k = size if isinstance(size, tuple) else (size,) * 3
    usual = {"device": "Card", "ceiling": "fp32", "norm_error": 1e-6, "error_ratio": 1.0, "conditions": {"sm_mhz": 1}}
    ms = 2 * m * n * k / gflops / 1e6
    return Result(kernel, m, n, k, "pass", median_ms=ms, min_ms=ms, gflops=gflops, **usual | fields)


@pytest.fixture(name="timed")
def timed_fixture():
    return timed


@pytest.fixture
def ladder_record():
    results = []
    for size, (place, (kernel, gflops)) in itertools.product((1024, 4096), enumerate(GFLOPS.items(), start=1)):
        tensor = {"tensor_cores": True, "ceiling": "split_wgmma", "norm_error": 2e-7} if kernel == "tensor" else {}
        place = None if kernel == "cublas" else place
        results.append(timed(kernel, size, gflops, place=place, vs_cublas=gflops / GFLOPS["cublas"], **tensor))
    return Record({"card": "Card", "command": "ladder bench", "ceilings": CEILINGS}, tuple(results))


@pytest.fixture
def sweep_record():
    results = [
        timed("tiled", size, 100 * tile, params={"TILE": str(tile)}, device=device, ceiling="")
        for device, size, tile in itertools.product(("One", "Two"), (256, 512), (8, 32, 16))
    ]
    impossible = Result("tiled", 256, 256, 256, "skipped", "too many threads", {"TILE": "64"}, device="One")
    return Record({"card": "One", "command": "ladder tune tiled"}, (*results, impossible))
