"""The half ladder is right on every kind of shape, in the emulator and on the GPU."""

import json
from threading import Event

import pytest

from harness.checks.probes import Probe
from harness.checks.sanitizers import in_emulator
from harness.frontends.dispatch import resolve
from harness.kernels.catalog import CUBLAS, rungs
from harness.model.problem import Problem
from harness.model.settings import RunSettings
from harness.model.source import CompilerOptions

(PERSISTENT,) = resolve(["half_persistent"])
each_rung = pytest.mark.parametrize("kernel", rungs("half"), ids=lambda kernel: kernel.name)


def in_bfloat16(*arguments, **keywords):
    return Problem(*arguments, dtype="bfloat16", **keywords)


@each_rung
def test_edges_scalars_and_alignment(assert_right, worker, kernel):
    kernel = kernel.with_params({"BN": "256", "CLUSTER": "2"}) if kernel == PERSISTENT else kernel
    shapes = [
        (136, 264, 328),
        (35, 79, 19, 0.75, 1.25),
        (128, 256, 64, -2),
        (5, 9, 0, 1, 1.25),
        (5, 9, 7, 0, 1.25),
        (1, 1, 1),
    ]
    assert_right(worker, kernel, [in_bfloat16(*shape) for shape in shapes])
    assert_right(worker, kernel, [in_bfloat16(64, 64, 64, 1, 1.25)], misalign=1)


@pytest.mark.parametrize("name", ["half_swizzled", "half_persistent"])
def test_transposes_and_leading_dimensions(assert_right, worker, name):
    problems = [
        in_bfloat16(72, 56, 80, 0.75, 1.25, True, True, lda=88, ldb=83, ldc=64),
        in_bfloat16(72, 56, 80, 1, 0, True, True),
        in_bfloat16(72, 57, 80, 1, 0, True, True, ldc=64),  # a TMA store would run on into the gap between rows
    ]
    assert_right(worker, *resolve([name]), problems)


@pytest.mark.parametrize("tile", [{"BN": "256", "CLUSTER": "2"}, {"BN": "192", "CLUSTER": "1"}], ids=str)
def test_a_block_takes_many_tiles_and_the_narrow_ones_last(assert_right, worker, tile):
    """With a K of one step, and of more steps than a tile has boxes to store."""
    rows = 128 * worker.device.processors + 8
    assert_right(worker, PERSISTENT.with_params(tile), [in_bfloat16(rows, 776, 24), in_bfloat16(rows, 392, 328, 2, 1)])


@pytest.mark.parametrize("kernel", rungs("half")[2:], ids=lambda kernel: kernel.name)
def test_the_checker_finds_no_race_in_a_pipeline(kernel):
    kernel = kernel.with_params({"BN": "256", "CLUSTER": "2"}) if kernel == PERSISTENT else kernel
    shape = (520, 264, 72) if kernel.name == "half_persistent" else (72, 72, 328)
    watch = in_emulator(CompilerOptions(), kernel, [Probe(in_bfloat16(*shape))], RunSettings(), False, Event())
    assert watch.is_clean, watch


def test_a_dtype_picks_the_ladder_and_a_wrong_one_is_named(ladder):
    rows = json.loads(
        ladder(
            "bench",
            "--dtype",
            "bfloat16",
            "--size",
            "8,9,10,11,12,13",
            "--as-arch",
            "sm_80",
            "--backend",
            "emulator",
            "--json",
        ).stdout
    )
    assert {(each["kernel"], each["status"]) for each in rows["results"]} == {
        (kernel.name, "pass" if kernel.place <= 3 else "skipped") for kernel in rungs("half")
    }
    done = ladder("check", "half_mma", "--dtype", "float64")
    assert (done.returncode, "computes float16, bfloat16, not float64" in done.stderr) == (2, True)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("shape", [(2049, 2047, 1021), (3000, 5000, 72), (256, 256, 32768)], ids=str)
def test_large(assert_right, gpu, dtype, shape):
    for kernel in [*rungs("half"), *resolve(["auto"]), CUBLAS]:
        if gpu.device.supports(kernel.needs):
            assert_right(gpu, kernel, [Problem(*shape, 0.75, 1.25, dtype=dtype)])
