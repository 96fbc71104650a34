// A warp's strip of `one_pass` on its way to C: 16 lines of the large operand by 64 of the small one, laid out in
// shared memory as C is. There it is mended where the guard has doubts, and from there it is stored in whole rows.
#pragma once
#include "../include/patch.cuh"
#include "../split/guard.cuh"
#include "product.cuh"

template <bool A_IS_LARGE>
struct StagedStrip {
    static constexpr int ROWS = A_IS_LARGE ? STRIP_ROWS : STRIP_COLS, COLS = A_IS_LARGE ? STRIP_COLS : STRIP_ROWS;
    float* staging;

    __device__ float* at(unsigned row, unsigned col) const { return staging + ((row * COLS + col) ^ row / 2 % 4 * 8); }

    // Lane (g, t) of ptx/wgmma.cuh has the large operand's lines 2g and 2g + 1. A doubtful sum becomes NaN. Returns
    // whether the warp surely has none.
    __device__ __forceinline__ bool take(float* sums, const Guard& guard) const {
        const int g = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
        const bool trusted = __all_sync(~0u, guard.surely_trusts_all(sums));
        if (!trusted) {
#pragma unroll
            for (int i = 0; i < STRIP_SUMS; i++) sums[i] = guard.trusts(sums[i]) ? sums[i] : NAN;
        }
#pragma unroll
        for (int i = 0; i < STRIP_SUMS; i += 4)
#pragma unroll
            for (int e = 0; e < 2; e++) {
                if constexpr (A_IS_LARGE)
                    *(float2*)at(2 * g + e, 2 * i + 2 * t) = {sums[i + 2 * e], sums[i + 2 * e + 1]};
                else
                    *(float2*)at(2 * i + 2 * t + e, 2 * g) = {sums[i + e], sums[i + 2 + e]};
            }
        __syncwarp();
        return trusted;
    }

    // Computes the doubtful sums again in plain FP32, over k from `first_k` to the operands' end: one by one if they
    // are few, and else the whole strip.
    __device__ __forceinline__ void mend(const Strided& a, const Strided& b, Place corner, int first_k) const {
        const int lane = threadIdx.x % WARP;
        unsigned doubtful = 0;
#pragma unroll 1
        for (int i = 0; i < STRIP_SUMS; i++) {
            const int row = (i * WARP + lane) / COLS, col = (i * WARP + lane) % COLS;
            if (isnan(*at(row, col)) && corner.row + row < a.rows && corner.col + col < b.rows) doubtful |= 1u << i;
        }
        __syncwarp();
        if (__reduce_add_sync(~0u, __popc(doubtful)) > MOST_MENDED) {
            compute_again(a, b, corner, first_k);
        } else {
            while (const unsigned lanes = __ballot_sync(~0u, doubtful != 0)) {
                const int owner = __ffs(lanes) - 1,
                          element = __shfl_sync(~0u, __ffs(doubtful) - 1, owner) * WARP + owner;
                const float sum = plain_sum(a, b, {corner.row + element / COLS, corner.col + element % COLS}, first_k);
                if (lane == owner) *at(element / COLS, element % COLS) = sum, doubtful &= doubtful - 1;
            }
        }
        __syncwarp();
    }

    // A lane takes 4 x 4 sums at a time.
    __device__ __forceinline__ void compute_again(const Strided& a, const Strided& b, Place corner, int first_k) const {
#pragma unroll 1
        for (int patch = threadIdx.x % WARP; patch < ROWS * COLS / 16; patch += WARP) {
            const int row = patch / (COLS / 4) * 4, col = patch % (COLS / 4) * 4;
            float sums[4][4] = {};
#pragma unroll 1
            for (int k = first_k; k < a.cols; k += 4) {
                Patch<A_IS_ALONG_K> of_a;
                Patch<B_IS_ALONG_K> of_b;
                of_a.load(a, corner.row + row, k), of_b.load(b, corner.col + col, k);
#pragma unroll
                for (int e = 0; e < 64; e++)
                    sums[e / 4 % 4][e % 4] += of_a.values[e / 4 % 4][e / 16] * of_b.values[e % 4][e / 16];
            }
#pragma unroll
            for (int i = 0; i < 4; i++) quad_at(at(row + i, col)) = {sums[i][0], sums[i][1], sums[i][2], sums[i][3]};
        }
    }

    __device__ __forceinline__ void store(const Epilogue& c, Place corner) const {
        const bool is_wide = c.cols % 4 == 0 && c.row_stride % 4 == 0 && is_aligned(c.data, 16);
        if (is_wide && c.beta == 0 && corner.row + ROWS <= c.rows && corner.col + COLS <= c.cols)
            store_whole(c, corner);
        else if (is_wide)
            store_rows<float4>(c, corner);
        else
            store_rows<float>(c, corner);
        __syncwarp();
    }

    __device__ __forceinline__ void store_whole(const Epilogue& c, Place corner) const {
        constexpr int AT_ONCE = WARP * 4 / COLS;
        const int row = threadIdx.x % WARP / (COLS / 4), col = threadIdx.x % (COLS / 4) * 4;
        float biases[4];
#pragma unroll
        for (int e = 0; e < 4; e++) biases[e] = c.bias_of(corner.col + col + e);
        float* to = c.address(corner.row + row, corner.col + col);
#pragma unroll
        for (int top = 0; top < ROWS; top += AT_ONCE, to += AT_ONCE * c.row_stride) {
            const float4 quad = quad_at(at(top + row, col));
            quad_at(to) = {c.alpha * quad.x + biases[0], c.alpha * quad.y + biases[1], c.alpha * quad.z + biases[2],
                           c.alpha * quad.w + biases[3]};
        }
    }

    // All of a round's reads of C come first, or each would wait for the write before it.
    template <class Run>
    __device__ __forceinline__ void store_rows(const Epilogue& c, Place corner) const {
        constexpr int WIDTH = sizeof(Run) / sizeof(float), ACROSS = COLS / WIDTH < WARP ? COLS / WIDTH : WARP;
        constexpr int AT_ONCE = WARP / ACROSS, COUNT = ROWS / AT_ONCE < 16 ? ROWS / AT_ONCE : 16;
        const int lane = threadIdx.x % WARP;
#pragma unroll 1
        for (int col = lane % ACROSS * WIDTH; col < COLS && corner.col + col < c.cols; col += ACROSS * WIDTH)
#pragma unroll 1
            for (int row = lane / ACROSS; row < ROWS; row += COUNT * AT_ONCE) {
                float* const first = c.address(corner.row + row, corner.col + col);
                const int rows_left = c.rows - corner.row - row;
                alignas(Run) float values[COUNT][WIDTH], old[WIDTH], biases[WIDTH];
#pragma unroll
                for (int e = 0; e < WIDTH; e++) biases[e] = c.bias_of(corner.col + col + e);
#pragma unroll
                for (int i = 0; i < COUNT; i++) {
                    *(Run*)values[i] = *(const Run*)at(row + i * AT_ONCE, col);
#pragma unroll
                    for (int e = 0; e < WIDTH; e++) values[i][e] = c.alpha * values[i][e] + biases[e];
                }
                if (c.beta != 0) {
#pragma unroll
                    for (int i = 0; i < COUNT; i++) {
                        *(Run*)old =
                            i * AT_ONCE < rows_left ? *(const Run*)(first + i * AT_ONCE * c.row_stride) : Run{};
#pragma unroll
                        for (int e = 0; e < WIDTH; e++) values[i][e] += c.beta * old[e];
                    }
                }
#pragma unroll
                for (int i = 0; i < COUNT; i++)
                    if (i * AT_ONCE < rows_left) *(Run*)(first + i * AT_ONCE * c.row_stride) = *(const Run*)values[i];
            }
    }
};
