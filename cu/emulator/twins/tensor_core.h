// The arithmetic of a tensor core, as far as its error goes: exact products, and a sum that is truncated.
#pragma once
#include <cuda_fp16.h>

namespace emulator {

inline float truncated(double sum) {
    const float nearest = float(sum);
    const bool rounded_away = fabs(nearest) > fabs(sum) && fabsf(nearest) != INFINITY;
    return rounded_away ? __uint_as_float(__float_as_uint(nearest) - 1) : nearest;
}

inline void unpack_halves(float* to, uint32_t pair) { to[0] = half_to_float(pair), to[1] = half_to_float(pair >> 16); }

template <int DEPTH>
float accumulate(float sum, const float* a, const float* b) {
    double total = sum;
    for (int k = 0; k < DEPTH; k++) total += double(a[k]) * b[k];
    return truncated(total);
}

}  // namespace emulator
