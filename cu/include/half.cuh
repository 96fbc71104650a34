// Row-major matrices of 16-bit elements, with their edges: reads outside give zero, and writes outside are dropped.
// `Half` is float16, or bfloat16 with `--dtype bfloat16`.
#pragma once
#include "matrix.cuh"

#ifdef HALF_IS_BFLOAT16
#include <cuda_bf16.h>
using Half = __nv_bfloat16;
using HalfPair = __nv_bfloat162;
#define TWO_HALVES_IN_PTX ".bf16.bf16"
__device__ __forceinline__ HalfPair rounded_pair(float x, float y) { return __floats2bfloat162_rn(x, y); }
#else
#include <cuda_fp16.h>
using Half = __half;
using HalfPair = __half2;
#define TWO_HALVES_IN_PTX ".f16.f16"
__device__ __forceinline__ HalfPair rounded_pair(float x, float y) { return __floats2half2_rn(x, y); }
#endif

constexpr int CHUNK = 8;  // elements in 16 bytes, the widest access

struct HalfInput {
    const Half* data;
    int rows, cols;

    __device__ const Half* address(int row, int col) const { return data + (size_t)row * cols + col; }
    __device__ bool rows_are_aligned() const { return cols % CHUNK == 0 && is_aligned(data, 16); }

    // Eight neighbours in a row, from a column that is a multiple of eight. ALIGNED is rows_are_aligned().
    template <bool ALIGNED>
    __device__ uint4 chunk(int row, int col) const {
        if constexpr (ALIGNED) return row < rows && col < cols ? __ldg((const uint4*)address(row, col)) : uint4{};
        uint32_t pairs[CHUNK / 2] = {};
#pragma unroll
        for (int i = 0; i < CHUNK; i++)
            if (row < rows && col + i < cols)
                pairs[i / 2] |= uint32_t(*(const uint16_t*)address(row, col + i)) << i % 2 * 16;
        return {pairs[0], pairs[1], pairs[2], pairs[3]};
    }

    // The block copies the ROWS x COLS tile at (top, left).
    template <int COLS, int THREADS, bool ALIGNED, int ROWS, int STRIDE>
    __device__ void copy_tile(Half (&tile)[ROWS][STRIDE], int top, int left) const {
        constexpr int ACROSS = COLS / CHUNK, ROWS_AT_ONCE = THREADS / ACROSS;
        static_assert(THREADS % ACROSS == 0 && ROWS % ROWS_AT_ONCE == 0, "the threads must share the tile evenly");
        const int row = threadIdx.x / ACROSS, col = threadIdx.x % ACROSS * CHUNK;
#pragma unroll
        for (int i = 0; i < ROWS; i += ROWS_AT_ONCE)
            *(uint4*)&tile[row + i][col] = chunk<ALIGNED>(top + row + i, left + col);
    }
};

// One step's tiles of A and B, for the block whose tile of C starts at `corner`. One branch serves both: between two,
// the compiler would make a warp wait for A before it asks for B.
template <int DEPTH, int COLS, int THREADS, class TileA, class TileB>
__device__ __forceinline__ void copy_tiles(TileA& a_tile, TileB& b_tile, const HalfInput& a, const HalfInput& b,
                                           Place corner, int k0) {
    if (a.rows_are_aligned() && b.rows_are_aligned()) {
        a.copy_tile<DEPTH, THREADS, true>(a_tile, corner.row, k0);
        b.copy_tile<COLS, THREADS, true>(b_tile, k0, corner.col);
    } else {
        a.copy_tile<DEPTH, THREADS, false>(a_tile, corner.row, k0);
        b.copy_tile<COLS, THREADS, false>(b_tile, k0, corner.col);
    }
}

struct HalfOutput {
    Half* data;
    int rows, cols;
    float alpha, beta;
    long long row_stride = cols;

    __device__ Half* address(int row, int col) const { return data + row * row_stride + col; }

    // alpha * sum + beta * C, in FP32, so that an element is rounded only once. With beta = 0 the old C is not read.
    __device__ float result(int row, int col, float sum) const {
        return beta != 0 && row < rows && col < cols ? alpha * sum + beta * float(*address(row, col)) : alpha * sum;
    }

    __device__ void put(int row, int col, float sum) const {
        if (row < rows && col < cols) *address(row, col) = result(row, col, sum);
    }

    // A warp's COUNT tiles of 16 x 8, side by side from `corner`, as mma.sync and wgmma leave them: four sums a lane
    // each.
    template <int COUNT>
    __device__ void put_tiles(Place corner, const float* sums) const {
        const int lane = threadIdx.x % WARP, row = corner.row + lane / 4, col = corner.col + lane % 4 * 2;
        const bool is_inside = corner.row + 16 <= rows && corner.col + 8 * COUNT <= cols;
        if (is_inside && beta == 0 && row_stride % 2 == 0 && is_aligned(data, 4)) {
#pragma unroll
            for (int i = 0; i < 4 * COUNT; i += 2)
                *(HalfPair*)address(row + i / 2 % 2 * 8, col + i / 4 * 8) =
                    rounded_pair(alpha * sums[i], alpha * sums[i + 1]);
        } else {
#pragma unroll
            for (int i = 0; i < 4 * COUNT; i++) put(row + i / 2 % 2 * 8, col + i / 4 * 8 + i % 2, sums[i]);
        }
    }
};
