// An Output that may add a bias: C = alpha * sum + beta * C + bias[col].
#pragma once
#include "matrix.cuh"

struct Epilogue : Output {
    const float* bias = nullptr;

    __device__ float bias_of(int col) const { return bias ? __ldg(bias + col) : 0.0f; }

    // What is to be stored at a place inside C.
    __device__ float result(int row, int col, float sum) const {
        const float scaled = beta == 0 ? alpha * sum : alpha * sum + beta * *address(row, col);
        return bias ? scaled + __ldg(bias + col) : scaled;
    }

    __device__ void put(int row, int col, float sum) const {
        if (row < rows && col < cols) *address(row, col) = result(row, col, sum);
    }

    __device__ void put_quad(int row, int col, const float* sums) const {
        if (!bias) return Output::put_quad(row, col, sums);
        float biased[4];
#pragma unroll
        for (int i = 0; i < 4; i++) biased[i] = alpha * sums[i] + __ldg(bias + min(col + i, cols - 1));
        Output{data, rows, cols, 1, beta, row_stride}.put_quad(row, col, biased);
    }
};
