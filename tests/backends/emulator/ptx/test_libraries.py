"""What NVIDIA's own headers make of warps, barriers, atomics, calls and clusters."""

import numpy as np
import pytest

TEXT = """
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cub/block/block_scan.cuh>
#include <cuda/barrier>
namespace cg = cooperative_groups;
#define KERNEL(name, ...)                                                     \\
    extern "C" __global__ void name(int* x) { const int t = threadIdx.x; __VA_ARGS__; } \\
    LAUNCH(name, Launch().block(64));

__noinline__ __device__ int triangle(int n) { return n ? n + triangle(n - 1) : 0; }
__constant__ int table[4] = {3, 1, 4, 1};

KERNEL(shuffles, x[t] = __shfl_xor_sync(~0u, x[t], 5) + __shfl_down_sync(~0u, x[t], 3, 8))
KERNEL(votes, x[t] = __popc(__ballot_sync(~0u, x[t] > 4)) + 100 * __syncthreads_count(x[t] > 4))
KERNEL(groups, x[t] = cg::reduce(cg::tiled_partition<16>(cg::this_thread_block()), x[t], cg::greater<int>()))
KERNEL(scan, cub::BlockScan<int, 64>().InclusiveSum(x[t], x[t]))
KERNEL(calls, int local[10]; for (int i = 0; i < 10; i++) local[i] = triangle(i); x[t] = local[x[t]] + table[t % 4])
KERNEL(atomics, const int own = x[t]; __syncthreads(); x[t] = 0; __syncthreads(); atomicAdd(x + own, 1))
KERNEL(named, __shared__ int box[32];
    if (t < 32) { asm volatile("bar.sync 1, 64;" ::: "memory"); x[t] = box[t]; }
    else { box[t - 32] = x[t]; asm volatile("bar.arrive 1, 64;" ::: "memory"); })
KERNEL(copies, __shared__ alignas(16) int box[64]; __shared__ cuda::barrier<cuda::thread_scope_block> landed;
    if (t == 0) init(&landed, 64);
    __syncthreads();
    cuda::memcpy_async(cg::this_thread_block(), box, x, cuda::aligned_size_t<16>(256), landed);
    landed.arrive_and_wait(); x[t] = box[63 - t])

extern "C" __global__ void __cluster_dims__(2) swaps(int* x) {
    __shared__ int box[32];
    const auto cluster = cg::this_cluster();
    int& own = x[32 * blockIdx.x + threadIdx.x];
    box[threadIdx.x] = own, cluster.sync();
    own = cluster.map_shared_rank(box, 1 - cluster.block_rank())[threadIdx.x], cluster.sync();
}
LAUNCH(swaps, Launch().block(32).cluster(2));
"""
T = np.arange(64)
EXPECTED = {
    "shuffles": lambda x: x[T ^ 5] + x[np.where(T % 8 < 5, T + 3, T)],
    "votes": lambda x: (x > 4).reshape(2, 32).sum(1).repeat(32) + 100 * (x > 4).sum(),
    "groups": lambda x: x.reshape(4, 16).max(1).repeat(16),
    "scan": np.cumsum,
    "calls": lambda x: x * (x + 1) // 2 + np.resize([3, 1, 4, 1], 64),
    "atomics": lambda x: np.bincount(x, minlength=64),
    "named": lambda x: np.tile(x[32:], 2),
    "copies": np.flip,
    "swaps": lambda x: np.roll(x, 32),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_block_computes(run, name):
    given = np.random.default_rng(0).integers(0, 10, 64, np.int32)
    got = given.copy()
    run(TEXT, name, got, blocks=2 if name == "swaps" else 1)
    assert np.array_equal(got, EXPECTED[name](given))
