// A strip is the part of C that a warp stores or gives up as one. A lane holds 32 of its sums, as ptx/mma.cuh
// lays them out.
#pragma once
#include "../include/epilogue.cuh"
#include "../include/strided.cuh"

constexpr int STRIP_ROWS = 16, STRIP_COLS = 64, STRIP_SUMS = STRIP_ROWS * STRIP_COLS / WARP;
constexpr int STRIP_BYTES = STRIP_ROWS * STRIP_COLS * sizeof(float);

__device__ __forceinline__ Place place_of_sum(Place corner, int lane, int i) {
    return {corner.row + lane / 4 + i / 2 % 2 * 8, corner.col + i / 4 * 8 + lane % 4 * 2 + i % 2};
}

__device__ __forceinline__ void store_strip(float* sums, Place corner, const Epilogue& c, float* staging) {
    const int lane = threadIdx.x % WARP, rows = c.rows - corner.row, cols = c.cols - corner.col;
    if (rows >= STRIP_ROWS && cols >= STRIP_COLS && c.beta == 0 && c.row_stride % 2 == 0 && is_aligned(c.data, 8)) {
        const Place first = place_of_sum(corner, lane, 0);
        float2* pairs[2] = {(float2*)c.address(first.row, first.col), (float2*)c.address(first.row + 8, first.col)};
#pragma unroll
        for (int i = 0; i < STRIP_SUMS; i++) sums[i] *= c.alpha;
        if (c.bias) {
#pragma unroll
            for (int i = 0; i < STRIP_SUMS; i++) sums[i] += __ldg(c.bias + first.col + i / 4 * 8 + i % 2);
        }
#pragma unroll
        for (int i = 0; i < STRIP_SUMS; i += 2) pairs[i / 2 % 2][i / 4 * 4] = {sums[i], sums[i + 1]};
        return;
    }

    // Single floats in that layout would write each sector of C several times. So the lanes swap their sums through
    // shared memory, and take a column each. The XOR keeps four rows in different banks.
    const auto staged = [&](int row, int col) { return staging + row * STRIP_COLS + (col ^ row % 4 * 8); };
#pragma unroll
    for (int i = 0; i < STRIP_SUMS; i += 2) {
        const Place place = place_of_sum({0, 0}, lane, i);
        *(float2*)staged(place.row, place.col) = {sums[i], sums[i + 1]};
    }
    __syncwarp();
    float* const first = c.address(corner.row, corner.col + lane);
    const auto is_inside = [&](int i) { return i / 2 < rows && lane + i % 2 * WARP < cols; };
    const float biases[2] = {lane < cols ? c.bias_of(corner.col + lane) : 0,
                             lane + WARP < cols ? c.bias_of(corner.col + lane + WARP) : 0};
#pragma unroll
    for (int i = 0; i < STRIP_SUMS; i++) {  // all reads of C come first, or each would wait for the write before it
        const float old = c.beta != 0 && is_inside(i) ? first[i / 2 * c.row_stride + i % 2 * WARP] : 0.0f;
        sums[i] = c.alpha * *staged(i / 2, lane + i % 2 * WARP) + c.beta * old + biases[i % 2];
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < STRIP_SUMS; i++)
        if (is_inside(i)) first[i / 2 * c.row_stride + i % 2 * WARP] = sums[i];
}
