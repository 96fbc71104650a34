// FP32 as a high and a low FP16, multiplied on the tensor cores.
//
// `pipelined` is near the limit of the CUDA cores, and the tensor cores are ten times faster, but take FP16. So a
// first pass writes each value as two halves (split/granule.cuh), and three products stand for one:
//     a * b = high_a * high_b + (high_a * low_b + low_a * high_b) / 2^11,    but for 2^-22 of it.
// Tensor cores truncate as they add, so their sums are kept short, and the CUDA cores add those up. Where two halves
// cannot hold the data, split/guard.cuh notices, and a last pass computes that part in plain FP32.
//
// ladder: place 12
// ladder: needs sm_80
// ladder: takes strides
// ladder: uses tensor cores
// ladder: ceiling split_mma
// ladder: tune BM 64 128
// ladder: tune BN 64 128
// ladder: tune STAGES 2 3
#include "../include/ptx/async_copy.cuh"
#include "../include/ptx/mma.cuh"
#include "../split/sums.cuh"

#ifndef BM
#define BM 128  // rows of C a block; split_fp16_mma.py picks what fits the card
#endif
#ifndef BN
#define BN 128  // columns of C a block
#endif
#ifndef STAGES
#define STAGES 3
#endif
#ifndef STRIPE
#define STRIPE 12  // rows of tiles that are walked together
#endif

constexpr int STRIPS = 2, WM = STRIPS * STRIP_ROWS;  // a warp's strips lie one above the other
constexpr int THREADS = (BM / WM) * (BN / STRIP_COLS) * WARP;
constexpr int A_GRANULES = BM / GRANULE, GRANULES = A_GRANULES + BN / GRANULE, STAGE_BYTES = GRANULES * GRANULE_BYTES;
constexpr int SHARED_BYTES = STAGES * STAGE_BYTES;
constexpr int SLICES = HIGH_DEPTH / 16;  // one mma is 16 deep
constexpr int FIRST_VERDICT = 2;         // steps
static_assert(BM % GRANULE == 0 && BN % GRANULE == 0, "a tile is whole granules");

// Adds HIGH_DEPTH steps along K, from 16-byte chunk `first`, of a granule of A times one of B.
__device__ __forceinline__ void multiply_part(Sums<STRIPS>& sums, uint32_t a, uint32_t b, int first) {
    const int lane = threadIdx.x % WARP;
    uint32_t a_high[STRIPS][SLICES][4], a_low[STRIPS][SLICES][4];
#pragma unroll
    for (int k = 0; k < SLICES; k++)
#pragma unroll
        for (int i = 0; i < STRIPS; i++) {
            const uint32_t chunk = a + chunk_offset(lane % 16, first + 2 * k + lane / 16) + i * 2 * GROUP_BYTES;
            load_matrices(a_high[i][k], chunk);
            load_matrices(a_low[i][k], chunk + LOW_OFFSET);
        }
#pragma unroll
    for (int j = 0; j < STRIP_COLS / 8; j++) {
        float high[STRIPS][4] = {};
#pragma unroll
        for (int k = 0; k < SLICES; k++) {
            uint32_t b_halves[4];  // two registers of highs, then two of lows
            const uint32_t chunk = b + chunk_offset(lane % 8, first + 2 * k + lane / 8 % 2) + lane / 16 * LOW_OFFSET;
            load_matrices(b_halves, chunk + j * GROUP_BYTES);
#pragma unroll
            for (int i = 0; i < STRIPS; i++) {
                float* cross = &sums.cross[i * STRIP_SUMS + 4 * j];
                mma_fp16(cross, a_low[i][k], b_halves[0], b_halves[1]);
                mma_fp16(high[i], a_high[i][k], b_halves[0], b_halves[1]);
                mma_fp16(cross, a_high[i][k], b_halves[2], b_halves[3]);
            }
        }
#pragma unroll
        for (int e = 0; e < STRIPS * 4; e++) sums.add_high(e / 4 * STRIP_SUMS + 4 * j + e % 4, high[e / 4][e % 4]);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) matMult(Packed a, Packed b, Original original) {
    extern __shared__ __align__(128) char memory[];
    const uint32_t stages = shared_address(memory);
    const Place tile =
        tile_in_stripes(blockIdx.x, ceil_div(original.c.rows, BM), ceil_div(original.c.cols, BN), STRIPE);
    const int warp = threadIdx.x / WARP;
    const int row_in_tile = warp % (BM / WM) * WM, col_in_tile = warp / (BM / WM) * STRIP_COLS;
    const Place corner = {tile.row * BM + row_in_tile, tile.col * BN + col_in_tile};

    // Granules are stored as shared memory wants them, so a few warps copy each, flat.
    constexpr int COPIERS = THREADS / (GRANULES > 2 ? 4 : 2);
    const int granule = threadIdx.x / COPIERS, offset = threadIdx.x % COPIERS * 16;
    const char* from = granule < A_GRANULES ? a.granule(tile.row * A_GRANULES + granule, 0)
                                            : b.granule(tile.col * (BN / GRANULE) + granule - A_GRANULES, 0);
    const auto start_copies = [&](int step) {
        if (step < a.steps && granule < GRANULES) {
            const uint32_t to = stages + step % STAGES * STAGE_BYTES + granule * GRANULE_BYTES;
#pragma unroll
            for (int i = 0; i < GRANULE_BYTES; i += COPIERS * 16)
                copy_async<16>(to + offset + i, from + (size_t)step * GRANULE_BYTES + offset + i);
        }
        commit_copies();
    };
    for (int step = 0; step < STAGES - 1; step++) start_copies(step);

    Scales<1> scales(a, corner.row / GRANULE, b, corner.col / GRANULE);
    scales.fetch(0);
    Sums<STRIPS> sums;
    for (int step = 0; step < a.steps; step++) {
        // Where no thread trusts its first sum, the repair pass will do this tile anyway.
        if (step == FIRST_VERDICT && __syncthreads_and(!sums.guards[0].trusts(sums.totals[0]))) {
            for (Guard& guard : sums.guards) guard.give_up();
            break;
        }
        sums.begin_step(step, scales.of_a, scales.of_b[0]);
        scales.fetch(step + 1);
        wait_for_copies<STAGES - 2>();
        __syncthreads();
        const uint32_t stage = stages + step % STAGES * STAGE_BYTES;
#pragma unroll
        for (int part = 0; part < GRANULE / HIGH_DEPTH; part++) {
            // The two warps of a scheduler copy at different times, so that one of them is always multiplying.
            if (part == warp / 4) start_copies(step + STAGES - 1);
            multiply_part(sums, stage + row_in_tile / 8 * GROUP_BYTES, stage + (BM + col_in_tile) / 8 * GROUP_BYTES,
                          part * HIGH_DEPTH / 8);
        }
    }
    wait_for_copies<0>();
    __syncthreads();  // the stages are free for other use
    sums.finish(corner, {STRIP_ROWS, 0}, original, (float*)(memory + warp * STRIP_BYTES));
}

LAUNCH(matMult, Launch().block(THREADS).tile(BM, BN).shared(SHARED_BYTES));
