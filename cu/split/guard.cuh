// What makes the split rungs SGEMM: a sum is stored only if the split cannot have spoiled it.
//
// A value far below its granule's largest loses bits. The damage to a sum is at most 2^-14 * scale_a * scale_b for
// each such granule. That is harmless if it is under 2^-21 of the sum, since |sum| <= sum |a||b|, by which FP32's own
// error is measured. So a warp adds up the least |sum| that it can trust, and judges each sum at the end.
#pragma once
#include <float.h>
#include <math.h>

#include "granule.cuh"
#include "strip.cuh"

static_assert(STRIP_COLS == GRANULE, "a strip has one scale a step");
constexpr int MOST_MENDED = 4;  // doubtful sums a strip that its warp computes again itself

struct Guard {
    float least_trusted = 0;

    // Takes in one pair of granules, and returns the factor for their product.
    __device__ __forceinline__ float admit(Scale a, Scale b) {
        const float factor = a.value() * b.value();
        if (!((a.bits | b.bits) & Scale::LOSSY) && factor >= FLT_MIN * LOW_SCALE) return factor;
        least_trusted += factor * ((a.bits & Scale::LOSSY ? 0x1p7f : 0.0f) + (b.bits & Scale::LOSSY ? 0x1p7f : 0.0f));
        // Where the factor underflows, the whole product may be lost: under 2^36 * 2^-115, and 2^21 times that.
        if (factor < FLT_MIN * LOW_SCALE && a.bits != 0 && b.bits != 0) least_trusted += 0x1p-58f;
        return factor;
    }

    __device__ void give_up() { least_trusted = INFINITY; }
    __device__ bool trusts(float sum) const { return fabsf(sum) >= least_trusted && fabsf(sum) <= FLT_MAX; }

    // Of a lane's sums in a strip, for one instruction each. It may say no where `trusts` says yes.
    __device__ __forceinline__ bool surely_trusts_all(const float* sums) const {
        float totals[4] = {}, least = INFINITY;
#pragma unroll
        for (int i = 0; i < STRIP_SUMS; i++) totals[i % 4] += sums[i];
        if (least_trusted != 0) {
#pragma unroll
            for (int i = 0; i < STRIP_SUMS; i++) least = fminf(least, fabsf(sums[i]));
        }
        return least >= least_trusted && least_trusted <= FLT_MAX &&
               fabsf(totals[0] + totals[1] + totals[2] + totals[3]) <= FLT_MAX;
    }
};

// The problem as it was given: the rows of A, the columns of B, and C.
struct Original {
    Strided a, b;
    Epilogue c;
    unsigned char* given_up;  // one a strip: whether the repair pass has to compute it

    __device__ unsigned char& strip_flag(int row, int col) const {
        return given_up[(size_t)(row / STRIP_ROWS) * ceil_div(c.cols, STRIP_COLS) + col / STRIP_COLS];
    }
};

// One element in plain FP32, by a whole warp.
__device__ __forceinline__ float plain_sum(const Strided& a, const Strided& b, Place place, int first_k = 0) {
    float sum = 0;
#pragma unroll 8
    for (int k = first_k + threadIdx.x % WARP; k < a.cols; k += WARP)
        sum += *a.address(place.row, k) * *b.address(place.col, k);
    for (int step = WARP / 2; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    return sum;
}

// Whether an element's first terms alone bring sum |a||b| up to `least`. That clears most sums that are small only by
// cancelling, for one round of loads.
__device__ __forceinline__ bool has_large_terms(const Original& original, Place place, float least) {
    float magnitude = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int k = i * WARP + threadIdx.x % WARP;
        magnitude += fabsf(original.a.at(place.row, k) * original.b.at(place.col, k));
    }
    for (int step = WARP / 2; step > 0; step /= 2) magnitude += __shfl_xor_sync(~0u, magnitude, step);
    return magnitude > least;
}

// Replaces the doubtful sums of a strip, if they are few. Returns whether all can now be trusted.
__device__ __forceinline__ bool mend(float* sums, const Guard& guard, Place corner, const Original& original) {
    const int lane = threadIdx.x % WARP;
    unsigned doubtful = 0;
    bool is_finite = true;
#pragma unroll
    for (int i = 0; i < STRIP_SUMS; i++) {
        const Place place = place_of_sum(corner, lane, i);
        if (!guard.trusts(sums[i]) && place.row < original.c.rows && place.col < original.c.cols) doubtful |= 1u << i;
        is_finite &= fabsf(sums[i]) <= FLT_MAX;
    }
    if (__reduce_add_sync(~0u, __popc(doubtful)) > MOST_MENDED) return false;
    while (const unsigned lanes = __ballot_sync(~0u, doubtful != 0)) {
        const int owner = __ffs(lanes) - 1, which = __shfl_sync(~0u, __ffs(doubtful) - 1, owner);
        const Place place = place_of_sum(corner, owner, which);
        if (lane == owner) doubtful &= doubtful - 1;
        if (__all_sync(~0u, is_finite) && has_large_terms(original, place, guard.least_trusted)) continue;
        const float sum = plain_sum(original.a, original.b, place);
#pragma unroll
        for (int i = 0; i < STRIP_SUMS; i++) sums[i] = lane == owner && i == which ? sum : sums[i];
    }
    return true;
}

// Stores a strip, or leaves C as it is there and flags it for the repair pass. The whole warp calls this.
__device__ __forceinline__ void finish_strip(float* sums, const Guard& guard, Place corner, const Original& original,
                                             float* staging) {
    const Epilogue& c = original.c;
    if (corner.row >= c.rows || corner.col >= c.cols) return;
    const int lane = threadIdx.x % WARP;
    const bool trusted = __all_sync(~0u, guard.surely_trusts_all(sums)) || mend(sums, guard, corner, original);
    if (lane == 0) original.strip_flag(corner.row, corner.col) = !trusted;
    if (trusted) store_strip(sums, corner, c, staging);
}
