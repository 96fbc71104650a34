// A product in which one operand has only a few lines: plain FMAs, at the speed at which memory delivers the other.
//
// A block takes a few lines of the large operand and all its threads share K, so that even a small C fills the card.
#include "../include/patch.cuh"
#include "product.cuh"

#ifndef FEW
#define FEW 1  // lines of the small operand
#endif
#ifndef GROUPS
#define GROUPS 8  // a block has 4 * GROUPS lines of the large operand
#endif
#ifndef THREADS
#define THREADS 512
#endif
#ifndef LARGE_IS_A
#define LARGE_IS_A 0
#endif

constexpr int LINES = 4 * GROUPS, TEAM = THREADS / GROUPS, WARPS = THREADS / WARP;
static_assert(WARP % GROUPS == 0, "a warp holds the same number of members of each group");

using LargePatch = Patch<LARGE_IS_A ? A_IS_ALONG_K : B_IS_ALONG_K>;

__device__ __forceinline__ void add_products(float (&sums)[4], const LargePatch& patch, float4 factors) {
#pragma unroll
    for (int line = 0; line < 4; line++) {
        const float* values = patch.values[line];
        sums[line] += factors.x * values[0] + factors.y * values[1] + factors.z * values[2] + factors.w * values[3];
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1024 / THREADS) thin(Product product) {
    const Place corner = product.select_tile<LARGE_IS_A ? LINES : FEW, LARGE_IS_A ? FEW : LINES>();
    const Strided large = LARGE_IS_A ? product.a : product.b, small = LARGE_IS_A ? product.b : product.a;
    const int K = large.cols, first_line = LARGE_IS_A ? corner.row : corner.col;
    const int line = threadIdx.x % GROUPS * 4, k_step = gridDim.y * TEAM * 4;
    wait_for_earlier_kernels();

    float sums[FEW][4] = {};
    int k = (blockIdx.y * TEAM + threadIdx.x / GROUPS) * 4;
    if (LargePatch::is_wide(large, first_line + line) && small.rows_are_aligned()) {
#pragma unroll 2
        for (; k + 4 <= K; k += k_step) {
            LargePatch patch;
            patch.load_wide(large, first_line + line, k);
#pragma unroll
            for (int i = 0; i < FEW; i++)
                add_products(sums[i], patch, quad_at(small.data + min(i, small.rows - 1) * small.row_stride + k));
        }
    }
    for (; k < K; k += k_step) {
        LargePatch patch;
        patch.load(large, first_line + line, k);
#pragma unroll
        for (int i = 0; i < FEW; i++) add_products(sums[i], patch, small.quad(i, k));
    }

    __shared__ float warp_sums[WARPS][FEW * LINES];
#pragma unroll
    for (int e = 0; e < FEW * 4; e++) {
        float sum = sums[e / 4][e % 4];
        for (int distance = WARP / 2; distance >= GROUPS; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
        if (threadIdx.x % WARP < GROUPS) warp_sums[threadIdx.x / WARP][e / 4 * LINES + line + e % 4] = sum;
    }
    __syncthreads();
    for (int e = threadIdx.x; e < FEW * LINES; e += THREADS) {
        float sum = 0;
#pragma unroll
        for (int warp = 0; warp < WARPS; warp++) sum += warp_sums[warp][e];
        const int of_large = first_line + e % LINES, of_small = e / LINES;
        product.c.put(LARGE_IS_A ? of_large : of_small, LARGE_IS_A ? of_small : of_large, sum);
    }
}

LAUNCH(thin, Launch().block(THREADS).tile(LARGE_IS_A ? LINES : FEW, LARGE_IS_A ? FEW : LINES));
