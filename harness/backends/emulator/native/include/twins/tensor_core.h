// The arithmetic of Hopper's tensor cores. Products are exact, and are not normalised: a product's exponent is the sum
// of its factors'. Each term is cut off 25 bits below the largest exponent, and the result is truncated.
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

// The largest power of two that is no larger than the value's magnitude. It is Inf for a NaN too.
inline double leading_bit(double value) { return bit_cast<double>(bit_cast<uint64_t>(value) & 0x7ffull << 52); }

template <int TERMS>
float accumulate(float sum, const float* a, const float* b) {
    double exact = sum, largest = leading_bit(sum);
    for (int k = 0; k < TERMS; k++) {
        const double power = leading_bit(a[k]) * leading_bit(b[k]);
        exact += double(a[k]) * b[k], largest = power > largest ? power : largest;
    }
    if (largest == 0 || !isfinite(exact)) return exact;
    const double last_bit = largest * 0x1p-25, bits = 1 / last_bit;
    long long total = int(sum * bits);
    for (int k = 0; k < TERMS; k++) total += int(double(a[k]) * b[k] * bits);
    return truncated(total * last_bit);
}

}  // namespace emulator
