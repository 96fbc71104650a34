// The arithmetic of a tensor core, as far as its error goes. Products are exact. Each term of the sum is cut off two
// bits below the last bit of the largest, as on Hopper, and the result is truncated.
#pragma once
#include <cuda_fp16.h>

namespace emulator {

inline void unpack_halves(float* to, uint32_t pair) { to[0] = half_to_float(pair), to[1] = half_to_float(pair >> 16); }
inline void unpack_tf32(float* to, uint32_t bits) { *to = __uint_as_float(bits & 0xffffe000); }

inline float truncated(double sum) {
    const float nearest = float(sum);
    const bool rounded_away = fabs(nearest) > fabs(sum) && fabsf(nearest) != INFINITY;
    return rounded_away ? __uint_as_float(__float_as_uint(nearest) - 1) : nearest;
}

template <int TERMS>
float accumulate(float sum, const float* a, const float* b) {
    double exact = sum, largest = fabs(exact);
    for (int k = 0; k < TERMS; k++) {
        const double product = double(a[k]) * b[k];
        exact += product, largest = fabs(product) > largest ? fabs(product) : largest;
    }
    if (largest == 0 || !isfinite(exact)) return exact;
    const double last_bit = bit_cast<double>(bit_cast<uint64_t>(largest) & 0x7ffull << 52) * 0x1p-25,
                 bits = 1 / last_bit;
    int total = int(sum * bits);
    for (int k = 0; k < TERMS; k++) total += int(double(a[k]) * b[k] * bits);
    return truncated(total * last_bit);
}

}  // namespace emulator
