// Row-major matrices with their edges: reads outside give zero, and writes outside are dropped.
#pragma once
#include "rung.cuh"

__device__ __forceinline__ bool is_aligned(const void* pointer, int bytes) { return (uintptr_t)pointer % bytes == 0; }

// Four floats as one 16-byte access. The address must be a multiple of 16.
__device__ __forceinline__ float4& quad_at(float* first) { return *reinterpret_cast<float4*>(first); }
__device__ __forceinline__ const float4& quad_at(const float* first) { return *reinterpret_cast<const float4*>(first); }

// COUNT floats from aligned memory into registers, four at a time.
template <int COUNT>
__device__ __forceinline__ void read_quads(float* to, const float* from) {
    static_assert(COUNT % 4 == 0, "whole quads only");
#pragma unroll
    for (int i = 0; i < COUNT; i += 4) {
        const float4 quad = quad_at(from + i);
        to[i] = quad.x, to[i + 1] = quad.y, to[i + 2] = quad.z, to[i + 3] = quad.w;
    }
}

struct Input {
    const float* data;
    int rows, cols;

    // size_t, because row * cols overflows an int past 2^31 elements.
    __device__ const float* address(int row, int col) const { return data + (size_t)row * cols + col; }
    __device__ float at(int row, int col) const { return row < rows && col < cols ? *address(row, col) : 0.0f; }
    __device__ bool rows_are_aligned() const { return cols % 4 == 0 && is_aligned(data, 16); }
};

struct Output {
    float* data;
    int rows, cols;
    float alpha, beta;
    long long row_stride = cols;

    __device__ float* address(int row, int col) const { return data + row * row_stride + col; }

    // C = alpha * sum + beta * C. With beta = 0 the old C is not read, so it may hold NaN.
    __device__ void put(int row, int col, float sum) const {
        if (row >= rows || col >= cols) return;
        float* c = address(row, col);
        *c = beta == 0 ? alpha * sum : alpha * sum + beta * *c;
    }

    // The same for four neighbours, in one 16-byte access where edge and alignment allow it.
    __device__ void put_quad(int row, int col, const float* sums) const {
        if (row >= rows) return;
        float* c = address(row, col);
        if (col + 4 > cols || !is_aligned(c, 16)) {
#pragma unroll
            for (int i = 0; i < 4; i++) put(row, col + i, sums[i]);
            return;
        }
        float4 quad = {alpha * sums[0], alpha * sums[1], alpha * sums[2], alpha * sums[3]};
        if (beta != 0) {
            const float4 old = quad_at(c);
            quad = {quad.x + beta * old.x, quad.y + beta * old.y, quad.z + beta * old.z, quad.w + beta * old.w};
        }
        quad_at(c) = quad;
    }
};
