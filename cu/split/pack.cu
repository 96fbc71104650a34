// The split rungs' first pass: reads A and B once, in any layout, and writes them as granules. One block a granule.
//
// ladder: needs sm_80
#include <cuda_fp16.h>

#include "../include/patch.cuh"
#include "granule.cuh"

constexpr int THREADS = 128;
constexpr float SMALLEST_WHOLE = 0x1p-13f;  // under this, once scaled, a value's low half runs out of bits

__device__ __forceinline__ uint32_t bits_of(__half2 pair) {
    uint32_t bits;
    memcpy(&bits, &pair, sizeof bits);
    return bits;
}

template <bool ALONG_K>
__device__ __forceinline__ void pack_granule(const Strided& operand, const Packed& packed, int index, uint2* extremes) {
    // Neighbouring blocks read neighbouring memory. A thread has one chunk of four lines.
    const int band = ALONG_K ? index / packed.steps : index % packed.bands;
    const int step = ALONG_K ? index % packed.steps : index / packed.bands;
    const int line = threadIdx.x / 8 * 4, chunk = threadIdx.x % 8;
    Patch<ALONG_K> patches[2];
#pragma unroll
    for (int p = 0; p < 2; p++) patches[p].load(operand, band * GRANULE + line, step * GRANULE + chunk * 8 + p * 4);

    uint32_t largest = 0, smallest = ~0u;
#pragma unroll
    for (int i = 0; i < 4; i++)
#pragma unroll
        for (int k = 0; k < 8; k++) {
            const float value = patches[k / 4].values[i][k % 4];
            largest = max(largest, __float_as_uint(fabsf(value)));
            smallest = min(smallest, nonzero_rank(value));
        }
    const uint2 of_warp = {__reduce_max_sync(~0u, largest), __reduce_min_sync(~0u, smallest)};
    if (threadIdx.x % WARP == 0) extremes[threadIdx.x / WARP] = of_warp;
    __syncthreads();
#pragma unroll
    for (int warp = 0; warp < THREADS / WARP; warp++)
        largest = max(largest, extremes[warp].x), smallest = min(smallest, extremes[warp].y);

    // Brings the largest value into [2^13, 2^15). With only every other power of two to choose from, granules of like
    // data mostly share one. An Inf or a NaN leaves a NaN in its low half, which the guard sees.
    const int exponent = max(int(largest >> 23) - 14, 1) | 1;
    const float scale = __int_as_float(exponent << 23), inverse = __int_as_float((254 - exponent) << 23);
    if (threadIdx.x == 0) {
        const bool lossy = smallest < nonzero_rank(scale * SMALLEST_WHOLE);
        packed.scales_of(band)[step] = {largest == 0 ? 0 : __float_as_uint(scale) | lossy * Scale::LOSSY};
    }
    char* granule = packed.granule(band, step);
#pragma unroll
    for (int i = 0; i < 4; i++) {
        uint32_t highs[4], lows[4];
#pragma unroll
        for (int pair = 0; pair < 4; pair++) {
            const float* values = &patches[pair / 2].values[i][pair % 2 * 2];
            const float x = values[0] * inverse, y = values[1] * inverse;
            const __half2 high = __floats2half2_rn(x, y);
            const float2 kept = __half22float2(high);
            highs[pair] = bits_of(high);
            lows[pair] = bits_of(__floats2half2_rn((x - kept.x) * LOW_SCALE, (y - kept.y) * LOW_SCALE));
        }
        char* to = granule + chunk_offset(line + i, chunk);
        *(uint4*)to = {highs[0], highs[1], highs[2], highs[3]};
        *(uint4*)(to + LOW_OFFSET) = {lows[0], lows[1], lows[2], lows[3]};
    }
}

// `a` holds the rows of A and `b` the columns of B.
extern "C" __global__ void __launch_bounds__(THREADS) pack(Strided a, Strided b, Packed packed_a, Packed packed_b) {
    __shared__ uint2 extremes[THREADS / WARP];
    const int granules_of_a = packed_a.bands * packed_a.steps;
    const bool is_a = blockIdx.x < granules_of_a;
    const Strided operand = is_a ? a : b;
    const Packed packed = is_a ? packed_a : packed_b;
    const int index = is_a ? blockIdx.x : blockIdx.x - granules_of_a;
    if (operand.col_stride == 1)
        pack_granule<true>(operand, packed, index, extremes);
    else
        pack_granule<false>(operand, packed, index, extremes);
}

LAUNCH(pack, Launch().block(THREADS).tile(GRANULE, GRANULE));
