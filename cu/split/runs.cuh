// Cuts K into runs of steps that share their factors, so that a step has no scales to look at. It does the work of
// Sums::begin_step for a whole run at once: each lane checks one step's scales.
#pragma once
#include "sums.cuh"

static_assert(LONGEST_CROSS < WARP, "some lane is past the end of every run");

// BANDS of B: one for each strip, or one for all.
template <int BANDS>
struct Runs {
    Scales<BANDS> scales;  // lane l holds those of step l of the next run
    int done = 0;          // steps

    __device__ __forceinline__ Runs(const Packed& a, int a_band, const Packed& b, int first_b_band)
        : scales(a, a_band, b, first_b_band) {
        scales.fetch(threadIdx.x % WARP);
    }

    __device__ bool any_left() const { return done < scales.steps; }

    // Readies the sums for the next run, and returns its length, which is from 1 to `longest`.
    template <int STRIPS>
    __device__ __forceinline__ int begin_next(Sums<STRIPS>& sums, int longest = LONGEST_CROSS) {
        const int lane = threadIdx.x % WARP;
        if (done > 0) sums.take_cross();
        bool is_outside = lane >= min(scales.steps - done, longest);
#pragma unroll
        for (int s = 0; s < STRIPS; s++) {
            const float factor = scales.of_a.value() * scales.of_b[s % BANDS].value();
            sums.factors[s] = __shfl_sync(~0u, factor, 0);
            is_outside |= factor != sums.factors[s];
        }
        const int length = __ffs(__ballot_sync(~0u, is_outside)) - 1;
#pragma unroll
        for (int s = 0; s < STRIPS; s++)
            if (lane < length) sums.guards[s].admit(scales.of_a, scales.of_b[s % BANDS]);
        done += length;
        scales.fetch(done + lane);
        return length;
    }

    // A lane's guard knows only of that lane's steps. This one knows of all.
    __device__ __forceinline__ static Guard joined(Guard guard) {
        for (int distance = WARP / 2; distance > 0; distance /= 2)
            guard.least_trusted += __shfl_xor_sync(~0u, guard.least_trusted, distance);
        return guard;
    }

    // Comes after the last run.
    template <int STRIPS>
    __device__ __forceinline__ void join_guards(Sums<STRIPS>& sums) const {
#pragma unroll
        for (Guard& guard : sums.guards) guard = joined(guard);
    }
};
