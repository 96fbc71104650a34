// A few lines by four steps along K of an operand, read straight into one thread's registers.
//
// An operand is a set of lines that run along K: the rows of A, or the columns of B. A square patch takes four 16-byte
// loads whichever way the matrix is stored, so transposing it costs nothing.
#pragma once
#include "strided.cuh"

template <int LINES>
struct Patch {
    static_assert(LINES == 2 || LINES == 4, "a load is a float2 or a float4");
    float values[LINES][4];

    // `line` is a multiple of LINES and `k` of 4. ALONG_K: neighbours in memory are neighbours along K.
    template <bool ALONG_K>
    __device__ __forceinline__ void load(const Strided& operand, int line, int k) {
        const long long line_stride = ALONG_K ? operand.row_stride : 1, k_stride = ALONG_K ? 1 : operand.col_stride;
        const float* first = operand.data + line * line_stride + k * k_stride;
        const bool aligned = (ALONG_K ? line_stride : k_stride) % 4 == 0 && is_aligned(operand.data, 16);
        if (aligned && k + 4 <= operand.cols && line + LINES <= operand.rows) {
#pragma unroll
            for (int i = 0; i < (ALONG_K ? LINES : 4); i++) {
                if constexpr (ALONG_K) {
                    const float4 quad = __ldg((const float4*)(first + i * line_stride));
                    values[i][0] = quad.x, values[i][1] = quad.y, values[i][2] = quad.z, values[i][3] = quad.w;
                } else if constexpr (LINES == 4) {
                    const float4 quad = __ldg((const float4*)(first + i * k_stride));
                    values[0][i] = quad.x, values[1][i] = quad.y, values[2][i] = quad.z, values[3][i] = quad.w;
                } else {
                    const float2 pair = __ldg((const float2*)(first + i * k_stride));
                    values[0][i] = pair.x, values[1][i] = pair.y;
                }
            }
            return;
        }
#pragma unroll
        for (int i = 0; i < LINES; i++)
#pragma unroll
            for (int j = 0; j < 4; j++)
                values[i][j] = line + i < operand.rows && k + j < operand.cols
                                   ? __ldg(first + i * line_stride + j * k_stride)
                                   : 0.0f;
    }
};

// Orders magnitudes with zero last: the least of these belongs to the smallest value that is not zero.
__device__ __forceinline__ uint32_t nonzero_rank(float value) { return __float_as_uint(value) * 2 - 1; }
