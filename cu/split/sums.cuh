// A warp's sums, for STRIPS strips of C, and how the tensor cores' products get into them.
//
// A tensor core cuts each term off two bits below the last bit of the largest, and truncates the result, so its error
// grows with every term. The high products therefore start again every HIGH_DEPTH terms, and the CUDA cores add them
// up. The cross products count 2^11 times less, and may run on for as long as the scales stay the same.
#pragma once
#include "guard.cuh"

constexpr int HIGH_DEPTH = 32;     // over more terms, truncation alone could pass the error limit
constexpr int LONGEST_CROSS = 16;  // steps

template <int STRIPS>
struct Sums {
    static constexpr int COUNT = STRIPS * STRIP_SUMS;
    float totals[COUNT] = {}, cross[COUNT] = {};
    float factors[STRIPS] = {};  // from the present granules' products to C's
    Guard guards[STRIPS];

    // Comes before each step's products. `of_b` is one scale for each strip, or one for all.
    template <int BANDS>
    __device__ __forceinline__ void begin_step(int step, Scale of_a, const Scale (&of_b)[BANDS]) {
        float next[STRIPS];
        bool carries_on = step % LONGEST_CROSS != 0;
#pragma unroll
        for (int s = 0; s < STRIPS; s++) {
            next[s] = guards[s].admit(of_a, of_b[s % BANDS]);
            carries_on &= next[s] == factors[s];
        }
        if (carries_on) return;
        if (step > 0) take_cross();
#pragma unroll
        for (int s = 0; s < STRIPS; s++) factors[s] = next[s];
    }

    __device__ __forceinline__ void begin_step(int step, Scale of_a, Scale of_b) { begin_step<1>(step, of_a, {of_b}); }

    __device__ __forceinline__ void add_high(int i, float product) { totals[i] += factors[i / STRIP_SUMS] * product; }

    __device__ __forceinline__ void take_cross() {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            totals[i] += factors[i / STRIP_SUMS] * (1 / LOW_SCALE) * cross[i];
            cross[i] = 0;
        }
    }

    // The strips lie `apart` from each other. `staging` is STRIP_BYTES of shared memory, the warp's own.
    __device__ __forceinline__ void finish(Place corner, Place apart, const Original& original, float* staging) {
        take_cross();
#pragma unroll
        for (int s = 0; s < STRIPS; s++)
            finish_strip(totals + s * STRIP_SUMS, guards[s], {corner.row + s * apart.row, corner.col + s * apart.col},
                         original, staging);
    }
};
