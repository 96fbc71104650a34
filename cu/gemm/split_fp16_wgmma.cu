// The same three products on Hopper's wgmma, with a producer warp and persistent blocks.
//
// In `split_fp16_mma` every operand passes through registers, and the warps that multiply also copy. This rung has the
// frame of `half_persistent`: a ring of stages, a producer, two consumer warpgroups, and a cluster that shares each
// read of B. Granules are stored as shared memory wants them, so plain bulk copies do, with no tensor map. While one
// warpgroup adds up its high products, the other keeps the tensor cores busy.
//
// ladder: place 13
// ladder: needs sm_90a
// ladder: takes strides
// ladder: takes a bias
// ladder: uses tensor cores
// ladder: ceiling split_wgmma
// ladder: tune BN 64 128
// ladder: tune CLUSTER 1 2
// ladder: tune STRIPE 4 8 12 16
#include "../include/ptx/dependent_launch.cuh"
#include "../include/ptx/wgmma.cuh"
#include "../include/ring.cuh"
#include "../split/given_up.cuh"
#include "../split/runs.cuh"

#ifndef BN
#define BN 128  // columns of C per block; split_fp16_wgmma.py picks it by the size of the problem
#endif
#ifndef CLUSTER
#define CLUSTER 2  // blocks, one above the other, that share B
#endif
#ifndef STRIPE
#define STRIPE 12  // rows of tiles that are walked together
#endif

constexpr int CONSUMERS = 2, BM = CONSUMERS * GRANULE, THREADS = (CONSUMERS + 1) * WARPGROUP;
constexpr int STRIPS = BN / GRANULE;
constexpr int A_BYTES = CONSUMERS * GRANULE_BYTES, STAGE_BYTES = A_BYTES + STRIPS * GRANULE_BYTES;
using WarpSums = Sums<STRIP_ROWS, BN>;
using Stages = Ring<192 * 1024 / STAGE_BYTES, STAGE_BYTES>;
constexpr int SHARED_BYTES = Stages::BYTES + CONSUMERS * WARPGROUP / WARP * STRIP_BYTES;
static_assert(BN == 64 || BN == 128, "the widths that wgmma.cuh wraps");

// Calls work(top left element) for each tile of this block.
template <class Work>
__device__ __forceinline__ void for_each_tile(const Output& c, Work work) {
    const int rows = ceil_div(c.rows, CLUSTER * BM), cols = ceil_div(c.cols, BN);
    for (int index = blockIdx.x / CLUSTER; index < rows * cols; index += gridDim.x / CLUSTER) {
        const Place tile = tile_in_stripes(index, rows, cols, STRIPE / CLUSTER);
        work(Place{(tile.row * CLUSTER + int(blockIdx.x % CLUSTER)) * BM, tile.col * BN});
    }
}

__device__ __forceinline__ void copy_tile(Stages& ring, const Packed& a, const Packed& b, Place corner) {
    constexpr int SHARE = GRANULE_BYTES / CLUSTER;  // of each granule of B, which this block fetches for all
    const int share = blockIdx.x % CLUSTER * SHARE;
    for (int step = 0; step < a.steps; step++, ring.advance()) {
        ring.wait_until_empty();
        barrier_expect(ring.full(), STAGE_BYTES);
        for (int i = 0; i < CONSUMERS; i++)
            bulk_copy(ring.stage() + i * GRANULE_BYTES, a.granule(corner.row / GRANULE + i, step), GRANULE_BYTES,
                      ring.full());
        for (int j = 0; j < STRIPS; j++) {
            const uint32_t to = ring.stage() + A_BYTES + j * GRANULE_BYTES + share;
            const char* from = b.granule(corner.col / GRANULE + j, step) + share;
            if (CLUSTER == 1)
                bulk_copy(to, from, SHARE, ring.full());
            else
                bulk_copy_to_all(to, from, SHARE, ring.full(), CLUSTER);
        }
    }
}

// Adds a granule of A times BN lines of B to the sums. The high products are added up every HIGH_DEPTH terms, while
// the cross products run.
__device__ __forceinline__ void multiply_stage(WarpSums& sums, uint32_t a, uint32_t b) {
    constexpr int SLICE = 2, PART = HIGH_DEPTH / 16 * SLICE, LOW = LOW_OFFSET >> 4;  // as a descriptor counts
    const uint64_t a_high = operand_descriptor(a, GROUP_BYTES), b_high = operand_descriptor(b, GROUP_BYTES);
    float high[WarpSums::COUNT];
    pin(sums.cross);
#pragma unroll
    for (int first = 0; first < GRANULE / HIGH_DEPTH * PART; first += PART) {
        begin_products();
#pragma unroll
        for (int k = first; k < first + PART; k += SLICE) wgmma(high, a_high + k, b_high + k, k > first);
        commit_products();
#pragma unroll
        for (int k = first; k < first + PART; k += SLICE) {
            wgmma(sums.cross, a_high + LOW + k, b_high + k, true);
            wgmma(sums.cross, a_high + k, b_high + LOW + k, true);
        }
        commit_products();
        wait_for_products<1>();
        pin(high);
#pragma unroll
        for (int i = 0; i < WarpSums::COUNT; i++) sums.add_high(i, high[i]);
        pin(sums.totals);
    }
    wait_for_products<0>();
    pin(sums.cross);
}

// One warpgroup's 64 rows, which are granule `group` of each stage.
__device__ __forceinline__ void multiply_tile(Stages& ring, const Packed& a, const Packed& b, const Original& original,
                                              Place corner, int group, float* staging) {
    const int lane = threadIdx.x % WARP;
    corner.row += threadIdx.x / WARP * STRIP_ROWS;
    Runs<STRIP_ROWS, BN> runs(a, b, corner);
    WarpSums sums;
    while (runs.any_left())
        for (int steps = runs.begin_next(sums); steps > 0; steps--, ring.advance()) {
            const uint32_t stage = same_in_warp(ring.stage());
            ring.wait_until_full();
            multiply_stage(sums, stage + group * GRANULE_BYTES, stage + A_BYTES);
            if (lane < CLUSTER) barrier_arrive(ring.empty(), lane);
        }
    store_or_give_up(sums, corner, original, staging);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) __cluster_dims__(CLUSTER, 1, 1)
    matMult(Packed a, Packed b, Original original) {
    extern __shared__ __align__(16) char memory[];
    Stages ring(memory);
    ring.init(1, CLUSTER * CONSUMERS * WARPGROUP / WARP);
    sync_cluster();
    wait_for_earlier_kernels();

    const int group = same_in_warp(threadIdx.x / WARPGROUP);
    if (group == CONSUMERS) {
        shrink_registers<40>();
        if (threadIdx.x % WARPGROUP == 0)
            for_each_tile(original.c, [&](Place corner) { copy_tile(ring, a, b, corner); });
    } else {
        grow_registers<232>();
        float* staging = (float*)(memory + Stages::BYTES + threadIdx.x / WARP * STRIP_BYTES);
        for_each_tile(original.c, [&](Place corner) { multiply_tile(ring, a, b, original, corner, group, staging); });
    }
    if (CLUSTER > 1) sync_cluster();  // a block's barriers must outlive the other block's arrivals
}

LAUNCH(matMult, Launch().block(THREADS).tile(BM, BN).shared(SHARED_BYTES).cluster(CLUSTER));
