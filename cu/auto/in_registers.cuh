// For `direct`: FP32 as a high and a low TF32, which have FP32's range and so need no scale.
#pragma once
#include <float.h>

#include "../include/patch.cuh"
#include "../include/ptx/pin.cuh"

struct Splitter {
    static constexpr float SMALLEST_WHOLE = 0x1p-100f;  // under this, a low half may be subnormal and lose bits
    uint32_t smallest = ~0u;

    // Veltkamp's split: adding 2^13 times the value rounds it to 11 bits. Past 2^114 that overflows, and gives NaN.
    __device__ __forceinline__ void split(float value, uint32_t& high, uint32_t& low) {
        const float rounded = fmaf(value, -0x1p13f, fmaf(value, 0x1p13f, value));
        high = __float_as_uint(rounded), low = __float_as_uint(value - rounded);
        smallest = min(smallest, nonzero_rank(value));
        // A warp that waits for one load waits for all later ones too, so this must stay ahead of the next loads.
        pin(high), pin(low);
    }

    __device__ bool kept_every_bit() const { return smallest >= nonzero_rank(SMALLEST_WHOLE); }
};

// The part of K that falls to one of a tile's SHARES: warps and slices take turns, so that the steps in flight
// together are neighbours in memory.
template <int DEPTH, int SHARES>
struct Turns {
    int first, step;
    __device__ explicit Turns(int share)
        : first((blockIdx.y * SHARES + share) * DEPTH), step(gridDim.y * SHARES * DEPTH) {}
};

// A warp that met a value which the split cannot hold computes its sums again in plain FP32. `place_of(i, j)` is where
// sums[i][j] belongs.
template <int DEPTH, int SHARES, int TM, int TN, class PlaceOf>
__device__ __forceinline__ void repair(float (&sums)[TM][TN], const Splitter& splitter, Turns<DEPTH, SHARES> turns,
                                       const Strided& a, const Strided& b, PlaceOf place_of) {
    bool trusted = splitter.kept_every_bit();
#pragma unroll
    for (int e = 0; e < TM * TN; e++) trusted &= fabsf(sums[e / TN][e % TN]) <= FLT_MAX;
    if (__all_sync(~0u, trusted)) return;
#pragma unroll
    for (int e = 0; e < TM * TN; e++) sums[e / TN][e % TN] = 0;
    for (int k0 = turns.first; k0 < a.cols; k0 += turns.step)
#pragma unroll 1
        for (int k = k0; k < min(k0 + DEPTH, a.cols); k++) {
            float a_values[TM], b_values[TN];
#pragma unroll
            for (int i = 0; i < TM; i++) a_values[i] = a.at(place_of(i, 0).row, k);
#pragma unroll
            for (int j = 0; j < TN; j++) b_values[j] = b.at(place_of(0, j).col, k);
#pragma unroll
            for (int e = 0; e < TM * TN; e++) sums[e / TN][e % TN] += a_values[e / TN] * b_values[e % TN];
        }
}
