// From FP32 values to the high and low halves that line.cuh describes.
#pragma once
#include <cuda_fp16.h>

#include "granule.cuh"

struct Scaling {
    float inverse;

    __device__ explicit Scaling(int scale) : inverse(__int_as_float((2 * BIAS - scale) << 23)) {}

    // Splits two neighbours along K, as a tensor core's register holds them.
    __device__ __forceinline__ void split(float first, float second, uint32_t& highs, uint32_t& lows) const {
        const float x = first * inverse, y = second * inverse;
        const __half2 high = __floats2half2_rn(x, y);
        const float2 kept = __half22float2(high);
        const __half2 low = __floats2half2_rn((x - kept.x) * LOW_SCALE, (y - kept.y) * LOW_SCALE);
        memcpy(&highs, &high, sizeof highs), memcpy(&lows, &low, sizeof lows);
    }

    // Splits two quads into a chunk of a granule.
    __device__ __forceinline__ void store_chunk(const float* first, const float* second, char* chunk) const {
        uint4 highs, lows;
        split(first[0], first[1], highs.x, lows.x), split(first[2], first[3], highs.y, lows.y);
        split(second[0], second[1], highs.z, lows.z), split(second[2], second[3], highs.w, lows.w);
        *(uint4*)chunk = highs, *(uint4*)(chunk + LOW_OFFSET) = lows;
    }
};
