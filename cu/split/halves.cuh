// From FP32 values to the high and low halves that granule.cuh describes.
#pragma once
#include <cuda_fp16.h>

#include "../include/patch.cuh"
#include "granule.cuh"

constexpr float SMALLEST_WHOLE = 0x1p-13f;  // under this, once scaled, a value's low half runs out of bits

// Of the values that are to share a scale, as the bits of their magnitudes. Taking the least float off each makes a
// zero negative, so that it loses both comparisons: the signed one for the largest, and the unsigned for the smallest.
struct Extremes {
    int largest;
    uint32_t smallest;

    __device__ static Extremes of_nothing() { return {-1, ~0u}; }
    __device__ static Extremes of(float value) {
        const float magnitude = fabsf(value) - 0x1p-149f;
        return {__float_as_int(magnitude), __float_as_uint(magnitude)};
    }

    __device__ __forceinline__ void take(const Extremes& other) {
        largest = max(largest, other.largest), smallest = min(smallest, other.smallest);
    }
    __device__ __forceinline__ Extremes of_warp() const {
        return {__reduce_max_sync(~0u, largest), __reduce_min_sync(~0u, smallest)};
    }
};

// Brings the largest value into [2^13, 2^15). With only every other power of two to choose from, granules of like data
// mostly share one. An Inf or a NaN leaves a NaN in its low half, which the guard sees.
struct Scaling {
    Scale scale;
    float inverse;

    __device__ __forceinline__ explicit Scaling(const Extremes& extremes) {
        const int exponent = max((extremes.largest >> 23) - 14, 1) | 1;
        const bool lossy = extremes.smallest < __float_as_uint(__int_as_float(exponent << 23) * SMALLEST_WHOLE);
        scale = {extremes.largest < 0 ? 0 : uint32_t(exponent << 23) | lossy * Scale::LOSSY};
        inverse = __int_as_float((254 - exponent) << 23);
    }

    // Two neighbours along K, as a tensor core's register holds them.
    __device__ __forceinline__ void split(float first, float second, uint32_t& highs, uint32_t& lows) const {
        const float x = first * inverse, y = second * inverse;
        const __half2 high = __floats2half2_rn(x, y);
        const float2 kept = __half22float2(high);
        const __half2 low = __floats2half2_rn((x - kept.x) * LOW_SCALE, (y - kept.y) * LOW_SCALE);
        memcpy(&highs, &high, sizeof highs), memcpy(&lows, &low, sizeof lows);
    }
};

constexpr int GRANULE_THREADS = 128;

// What one of GRANULE_THREADS threads splits of a granule: one chunk of four lines.
template <bool ALONG_K>
struct GranuleShare {
    Patch<ALONG_K> patches[2];

    __device__ static int line() { return threadIdx.x % GRANULE_THREADS / 8 * 4; }
    __device__ static int chunk() { return threadIdx.x % 8; }

    __device__ __forceinline__ void load(const Strided& operand, int band, int step) {
#pragma unroll
        for (int p = 0; p < 2; p++)
            patches[p].load(operand, band * GRANULE + line(), step * GRANULE + chunk() * 8 + p * 4);
    }

    // Writes its part of the granule, and returns the granule's scale. The warps tell each other their extremes through
    // `of_warps`, in shared memory; `meet` is a barrier for them.
    template <class Meet>
    __device__ __forceinline__ Scale pack(char* granule, Extremes* of_warps, Meet meet) const {
        Extremes of_granule = extremes().of_warp();
        if (threadIdx.x % WARP == 0) of_warps[threadIdx.x % GRANULE_THREADS / WARP] = of_granule;
        meet();
#pragma unroll
        for (int warp = 0; warp < GRANULE_THREADS / WARP; warp++) of_granule.take(of_warps[warp]);
        const Scaling scaling(of_granule);
        store(scaling, granule);
        return scaling.scale;
    }

    __device__ __forceinline__ Extremes extremes() const {
        Extremes of_patch[2] = {Extremes::of_nothing(), Extremes::of_nothing()};
#pragma unroll
        for (int e = 0; e < 32; e++) of_patch[e % 2].take(Extremes::of(patches[e % 2].values[e / 8][e / 2 % 4]));
        of_patch[0].take(of_patch[1]);
        return of_patch[0];
    }

    __device__ __forceinline__ void store(const Scaling& scaling, char* granule) const {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            uint32_t highs[4], lows[4];
#pragma unroll
            for (int pair = 0; pair < 4; pair++) {
                const float* values = &patches[pair / 2].values[i][pair % 2 * 2];
                scaling.split(values[0], values[1], highs[pair], lows[pair]);
            }
            char* to = granule + chunk_offset(line() + i, chunk());
            *(uint4*)to = {highs[0], highs[1], highs[2], highs[3]};
            *(uint4*)(to + LOW_OFFSET) = {lows[0], lows[1], lows[2], lows[3]};
        }
    }
};
