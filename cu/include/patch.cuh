// Four lines by four steps along K of an operand, read straight into one thread's registers.
//
// An operand is a set of lines that run along K: the rows of A, or the columns of B. A patch takes four 16-byte loads
// whichever way the matrix is stored, so transposing it costs nothing. Outside the matrix it holds zeros.
#pragma once
#include "strided.cuh"

// ALONG_K: neighbours in memory are neighbours along K. `line` and `k` are multiples of 4.
template <bool ALONG_K>
struct Patch {
    float values[4][4];  // [line][k]

    // Whether these four lines exist, and their quads are aligned.
    __device__ static bool is_wide(const Strided& operand, int line) {
        return stride(operand) % 4 == 0 && is_aligned(operand.data, 16) && line + 4 <= operand.rows;
    }

    __device__ __forceinline__ void load_wide(const Strided& operand, int line, int k) {
#pragma unroll
        for (int run = 0; run < 4; run++) set(run, __ldg(&quad_at(start_of(operand, line, k, run))));
    }

    __device__ __forceinline__ void load(const Strided& operand, int line, int k) {
        const int lines_left = operand.rows - line, k_left = operand.cols - k;
        if (is_wide(operand, line) && k_left >= 4) return load_wide(operand, line, k);
#pragma unroll
        for (int run = 0; run < 4; run++)
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const bool inside = (ALONG_K ? run : i) < lines_left && (ALONG_K ? i : run) < k_left;
                value(run, i) = inside ? __ldg(start_of(operand, line, k, run) + i) : 0.0f;
            }
    }

    // A run is four neighbours in memory.
    __device__ static long long stride(const Strided& operand) {
        return ALONG_K ? operand.row_stride : operand.col_stride;
    }
    __device__ static const float* start_of(const Strided& operand, int line, int k, int run) {
        return operand.data + ((ALONG_K ? line : k) + run) * stride(operand) + (ALONG_K ? k : line);
    }
    __device__ float& value(int run, int i) { return ALONG_K ? values[run][i] : values[i][run]; }
    __device__ void set(int run, float4 quad) {
        value(run, 0) = quad.x, value(run, 1) = quad.y, value(run, 2) = quad.z, value(run, 3) = quad.w;
    }
};

// Orders magnitudes with zero last: the least of these belongs to the smallest value that is not zero.
__device__ __forceinline__ uint32_t nonzero_rank(float value) { return __float_as_uint(value) * 2 - 1; }
