// FP32 as a high and a low FP16, multiplied on the tensor cores.
//
// `pipelined` is near the limit of the CUDA cores, and the tensor cores are ten times faster, but take FP16. So a
// first pass writes each value as two halves (split/granule.cuh), and three products stand for one:
//     a * b = high_a * high_b + (high_a * low_b + low_a * high_b) / 2^11,    but for 2^-22 of it.
// Tensor cores truncate as they add, so their sums restart at every granule, and the CUDA cores add those up. Where
// two halves cannot hold the data, split/guard.cuh notices, and a last pass computes that part in plain FP32.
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
#include "../split/guard.cuh"

#ifndef BM
#define BM 128  // rows of C a block; split_fp16_mma.py picks what fits the card
#endif
#ifndef BN
#define BN 64  // columns of C a block
#endif
#ifndef STAGES
#define STAGES 2
#endif
#ifndef STRIPS
#define STRIPS 2  // a warp, one above the other
#endif
#ifndef STRIPE
#define STRIPE 12  // rows of tiles that are walked together
#endif

constexpr int WM = STRIPS * STRIP_ROWS, THREADS = (BM / WM) * (BN / STRIP_COLS) * WARP;
constexpr int A_GRANULES = BM / GRANULE, GRANULES = A_GRANULES + BN / GRANULE, STAGE_BYTES = GRANULES * GRANULE_BYTES;
constexpr int COPIES = STAGE_BYTES / 16 / THREADS;  // a thread and stage
constexpr int SLICES = GRANULE / 16;                // one mma is 16 deep
static_assert(BM % GRANULE == 0 && BN % GRANULE == 0 && GRANULE % WM == 0, "a warp's tile lies within one granule");

// Adds a granule of A times one of B to a warp's sums. `meanwhile(j)` runs between the products.
template <class Work>
__device__ __forceinline__ void multiply_granules(float (&sums)[STRIPS][STRIP_SUMS], uint32_t a, uint32_t b,
                                                  float factor, Work meanwhile) {
    const int lane = threadIdx.x % WARP;
    uint32_t a_high[STRIPS][SLICES][4], a_low[STRIPS][SLICES][4];
#pragma unroll
    for (int k = 0; k < SLICES; k++)
#pragma unroll
        for (int i = 0; i < STRIPS; i++) {
            const uint32_t chunk = a + i * 2 * GROUP_BYTES + chunk_offset(lane % 16, 2 * k + lane / 16);
            load_matrices(a_high[i][k], chunk);
            load_matrices(a_low[i][k], chunk + LOW_OFFSET);
        }
#pragma unroll
    for (int j = 0; j < STRIP_COLS / 8; j++) {
        float high[STRIPS][4] = {}, cross[STRIPS][4] = {};
#pragma unroll
        for (int k = 0; k < SLICES; k++) {
            uint32_t b_halves[4];  // two registers of highs, then two of lows
            load_matrices(b_halves,
                          b + j * GROUP_BYTES + lane / 16 * LOW_OFFSET + chunk_offset(lane % 8, 2 * k + lane / 8 % 2));
#pragma unroll
            for (int i = 0; i < STRIPS; i++) {
                mma_fp16(cross[i], a_low[i][k], b_halves[0], b_halves[1]);
                mma_fp16(high[i], a_high[i][k], b_halves[0], b_halves[1]);
                mma_fp16(cross[i], a_high[i][k], b_halves[2], b_halves[3]);
            }
        }
        meanwhile(j);
#pragma unroll
        for (int i = 0; i < STRIPS; i++)
#pragma unroll
            for (int e = 0; e < 4; e++) sums[i][4 * j + e] += factor * (high[i][e] + cross[i][e] * (1 / LOW_SCALE));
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

    // Granules are stored as shared memory wants them, so a stage is a few flat copies. They start in eight parts.
    const auto start_copies = [&](int step, int part) {
        if (step >= a.steps) return;
#pragma unroll
        for (int copy = part * COPIES / 8; copy < (part + 1) * COPIES / 8; copy++) {
            const int g = copy * 16 * THREADS / GRANULE_BYTES,
                      offset = copy * 16 * THREADS % GRANULE_BYTES + 16 * threadIdx.x;
            const char* granule = g < A_GRANULES ? a.granule(tile.row * A_GRANULES + g, step)
                                                 : b.granule(tile.col * (BN / GRANULE) + g - A_GRANULES, step);
            copy_async<16>(stages + step % STAGES * STAGE_BYTES + g * GRANULE_BYTES + offset, granule + offset);
        }
    };
    for (int step = 0; step < STAGES - 1; step++) {
#pragma unroll
        for (int part = 0; part < 8; part++) start_copies(step, part);
        commit_copies();
    }

    const float *a_scales = a.scales_of(corner.row / GRANULE), *b_scales = b.scales_of(corner.col / GRANULE);
    float sums[STRIPS][STRIP_SUMS] = {};
    Guard guard;
    for (int step = 0; step < a.steps; step++) {
        const float a_scale = __ldg(a_scales + step), b_scale = __ldg(b_scales + step);
        wait_for_copies<STAGES - 2>();
        __syncthreads();
        const uint32_t stage = stages + step % STAGES * STAGE_BYTES;
        multiply_granules(sums, stage + row_in_tile / 8 * GROUP_BYTES, stage + (BM + col_in_tile) / 8 * GROUP_BYTES,
                          guard.admit(a_scale, b_scale), [&](int part) { start_copies(step + STAGES - 1, part); });
        commit_copies();
    }
#pragma unroll
    for (int i = 0; i < STRIPS; i++) finish_strip(sums[i], guard, {corner.row + i * STRIP_ROWS, corner.col}, original);
}

LAUNCH(matMult, Launch().block(THREADS).tile(BM, BN).shared(STAGES* STAGE_BYTES));
