// How the split rungs store an operand: the rows of A, or the columns of B, in granules of 64 lines by 64 along K.
//
// Each value is scale * (high + low / 2^11), with high and low in FP16 and one power of two a granule for `scale`.
// High has the first 11 bits and low the next 11 and a sign; scaling low up keeps it out of FP16's subnormals.
//
// A granule is stored as shared memory wants it, so that plain copies will do: eight lines of highs (1 KB), their
// lows (1 KB), the next eight lines, and so on. A line is eight 16-byte chunks, and chunk c of line r lies at
// c ^ (r % 8), so that eight lines' chunks fall in different banks.
#pragma once
#include "../include/stripes.cuh"

constexpr int GRANULE = 64;
constexpr int LOW_OFFSET = 1024, GROUP_BYTES = 2 * LOW_OFFSET, GRANULE_BYTES = GRANULE / 8 * GROUP_BYTES;
constexpr float LOW_SCALE = 0x1p11f;

// Of eight highs, from the start of a granule, or of several that lie one after the other.
__device__ __forceinline__ int chunk_offset(int line, int chunk) {
    return line / 8 * GROUP_BYTES + line % 8 * 128 + (chunk ^ line % 8) * 16;
}

// A granule's power of two, or 0 if it holds only zeros, with a finding in a spare bit.
struct Scale {
    static constexpr uint32_t LOSSY = 1;  // some value is too far below the largest to keep all its bits
    uint32_t bits;

    __device__ float value() const { return __uint_as_float(bits & ~LOSSY); }
};

// A band is 64 lines, and has `steps` granules.
struct Packed {
    char* granules;
    Scale* scales;
    int bands, steps;

    // A band past the edge repeats the last one; its sums are never stored.
    __device__ size_t first_of(int band) const { return (size_t)min(band, bands - 1) * steps; }
    __device__ char* granule(int band, int step) const { return granules + (first_of(band) + step) * GRANULE_BYTES; }
    __device__ Scale* scales_of(int band) const { return scales + first_of(band); }
};

// The scales of one band of A and a few of B, at one step. They are fetched ahead, so that nothing waits for them.
template <int BANDS>
struct Scales {
    const Scale *all_of_a, *all_of_b[BANDS];
    int steps;
    Scale of_a = {}, of_b[BANDS] = {};

    __device__ __forceinline__ Scales(const Packed& a, int a_band, const Packed& b, int first_b_band) : steps(a.steps) {
        all_of_a = a.scales_of(a_band);
        for (int j = 0; j < BANDS; j++) all_of_b[j] = b.scales_of(first_b_band + j);
    }

    __device__ __forceinline__ void fetch(int step) {
        if (step >= steps) return;
        of_a = {__ldg(&all_of_a[step].bits)};
        for (int j = 0; j < BANDS; j++) of_b[j] = {__ldg(&all_of_b[j][step].bits)};
    }
};
