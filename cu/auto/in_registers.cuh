// For `direct`: FP32 as a high and a low TF32, which have FP32's range and so need no scale.
#pragma once
#include <float.h>

#include "../include/ptx/pin.cuh"
#include "../split/lift.cuh"

struct Splitter {
    float largest = 0;  // of the values that are not NaN

    // Veltkamp's split of the lifted value: adding 2^13 times as much rounds it to 11 bits.
    __device__ __forceinline__ void split(float value, uint32_t& high, uint32_t& low) {
        const float rounded = fmaf(value, -0x1p13f * LIFT, value * (0x1p13f * LIFT + LIFT));
        high = __float_as_uint(rounded), low = __float_as_uint(fmaf(value, LIFT, -rounded));
        largest = fmaxf(largest, fabsf(value));
        // A warp that waits for one load waits for all later ones too, so this must stay ahead of the next loads.
        pin(high), pin(low);
    }

    // Takes the lift off a warp's sums, and returns whether they are right. One that is not finite is, if it cannot
    // come from an overflow or an Inf, and so comes from a NaN.
    template <int TM, int TN>
    __device__ __forceinline__ bool lower(float (&sums)[TM][TN]) const {
        bool is_finite = true;
#pragma unroll
        for (int e = 0; e < TM * TN; e++) {
            is_finite &= fabsf(sums[e / TN][e % TN]) <= FLT_MAX;
            sums[e / TN][e % TN] *= 1 / LIFT / LIFT;
        }
        return __all_sync(~0u, is_finite) || __all_sync(~0u, largest < SAFE_TO_LIFT);
    }
};

// The part of K that falls to one of a tile's SHARES: warps and slices take turns, so that the steps in flight
// together are neighbours in memory.
template <int DEPTH, int SHARES>
struct Turns {
    int first, step;
    __device__ explicit Turns(int share)
        : first((blockIdx.y * SHARES + share) * DEPTH), step(gridDim.y * SHARES * DEPTH) {}
};
