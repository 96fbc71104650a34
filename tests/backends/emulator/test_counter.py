import itertools

import pytest

from harness.backends.emulator.counter import spread_order
from harness.frontends.dispatch import resolve
from harness.model.problem import Problem
from harness.model.profile import BULK, Traffic
from harness.model.settings import RunSettings
from harness.model.source import CompilerOptions
from harness.profile.counting import count_in_emulator

KERNEL = """#include "ptx/async_copy.cuh"
#include "matrix.cuh"
struct Three { float x, y, z; };
extern "C" __global__ void matMult(const float* A, const float* B, float* C, float alpha, float beta, int, int, int) {
    __shared__ __align__(16) float tile[64][32];
    const int t = threadIdx.x;
    tile[t][0] = A[t];
    __syncthreads();
    float sum = tile[t / 32][0];
    for (int i = 0; i < t % 4; i++) sum += B[8 * t + i];
    if (t < 8) atomicAdd(C + t, sum);
    __syncthreads();
    copy_async<16>(shared_address(&tile[0][0] + 4 * t), A + 4 * t);
    commit_copies(), wait_for_copies<0>();
    reinterpret_cast<Three*>(C + 64)[t] = reinterpret_cast<const Three*>(B)[t];
}
LAUNCH(matMult, Launch().block(48).tile(32, 32));
"""


def counted(emulator, name, problem, **options):
    (kernel,) = resolve([str(name)])
    return emulator.call(count_in_emulator, kernel, problem, RunSettings(), CompilerOptions(), **options)


def test_each_line_gets_the_requests_worked_out_by_hand(emulator, tmp_path):
    (tmp_path / "lines.cu").write_text(KERNEL)
    profile = counted(emulator, tmp_path / "lines.cu", Problem(32, 32, 32))
    assert {line.file for line in profile.lines()} == {"lines.cu"}
    assert {(line.line, line.space, line.direction, line.width): line.traffic for line in profile.lines()} == {
        (7, "global", "load", 4): Traffic(2, 48, 192, 6, 6),
        (7, "shared", "store", 4): Traffic(2, 48, 192, 48, 2),
        (9, "shared", "load", 4): Traffic(2, 48, 192, 2, 2),
        (10, "global", "load", 4): Traffic(6, 72, 288, 72, 10),
        (11, "global", "store", 4): Traffic(1, 8, 32, 1, 1),
        (13, "global", "load", 16): Traffic(2, 48, 768, 24, 24),
        (13, "shared", "store", 16): Traffic(2, 48, 768, 6, 6),
        (15, "global", "load", 4): Traffic(6, 144, 576, 54, 18),
        (15, "global", "store", 4): Traffic(6, 144, 576, 54, 18),
    }


def test_a_sample_scales_up_to_the_counts_of_every_block(emulator):
    whole, sample = (counted(emulator, "vectorized", Problem(512, 384, 64), accesses=most) for most in (2**30, 1))
    assert (whole.main.sampled_blocks, sample.main.sampled_blocks, sample.main.blocks) == (12, 2, 12)
    assert sample.main.lines == whole.main.lines


def test_every_pass_is_counted_with_its_bulk_copies(emulator):
    profile = counted(emulator, "split_fp16_wgmma", Problem(1024, 1024, 128))  # the product outweighs the packing
    assert len(profile.passes) > 1
    assert profile.main.entry == "matMult"
    assert sum(line.traffic.nbytes for line in profile.lines() if line.width == BULK) >= 2 * 4 * 1024 * 128


@pytest.mark.parametrize("count", [1, 2, 7, 100])
def test_the_order_of_sampling_reaches_each_block_once(count):
    assert sorted(spread_order(count)) == list(range(count))


def test_a_small_sample_takes_in_every_quarter_of_the_grid():
    assert {block // 256 for block in itertools.islice(spread_order(1024), 8)} == {0, 1, 2, 3}
