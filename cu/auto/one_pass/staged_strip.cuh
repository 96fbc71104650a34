// A warp's strip of `one_pass` on its way to C: 16 lines of the large operand by 64 of the small one, laid out in
// shared memory as C is. From there it is stored in whole rows.
#pragma once
#include "../../split/strip.cuh"
#include "../product.cuh"

template <bool A_IS_LARGE>
struct StagedStrip {
    static constexpr int ROWS = A_IS_LARGE ? STRIP_ROWS : STRIP_COLS, COLS = A_IS_LARGE ? STRIP_COLS : STRIP_ROWS;
    float* staging;

    __device__ float* at(unsigned row, unsigned col) const { return staging + ((row * COLS + col) ^ row / 2 % 4 * 8); }

    // Lane (g, t) of ptx/wgmma.cuh has the large operand's lines 2g and 2g + 1. Past its COUNT sums come zeros.
    template <int COUNT>
    __device__ __forceinline__ void take(const float* sums) const {
        const int g = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
        const auto sum = [&](int i) { return i < COUNT ? sums[i] : 0.0f; };
#pragma unroll
        for (int i = 0; i < STRIP_SUMS; i += 4)
#pragma unroll
            for (int e = 0; e < 2; e++) {
                if constexpr (A_IS_LARGE)
                    *(float2*)at(2 * g + e, 2 * i + 2 * t) = {sum(i + 2 * e), sum(i + 2 * e + 1)};
                else
                    *(float2*)at(2 * i + 2 * t + e, 2 * g) = {sum(i + e), sum(i + 2 + e)};
            }
        __syncwarp();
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
