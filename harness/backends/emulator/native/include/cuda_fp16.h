// Half precision in software: storage, and conversions that round to nearest even.
#pragma once
#include "../builtins/arithmetic.h"
#include "../builtins/memory.h"

namespace emulator {

inline float half_to_float(uint16_t bits) {
    const uint32_t sign = uint32_t(bits & 0x8000) << 16, rest = uint32_t(bits & 0x7fff) << 13;
    if ((bits & 0x7c00) == 0x7c00) return __uint_as_float(sign | 0x7f800000 | rest);
    if ((bits & 0x7c00) == 0) return __uint_as_float(sign | __float_as_uint((bits & 0x3ff) * 0x1p-24f));
    return __uint_as_float(sign | (rest + (112u << 23)));
}

inline uint16_t float_to_half(float value) {
    const uint32_t sign = __float_as_uint(value) >> 16 & 0x8000, bits = __float_as_uint(value) & 0x7fffffff;
    if (bits > 0x7f800000) return 0x7fff;
    if (bits >= 0x477ff000) return sign | 0x7c00;  // 65520 and up
    if (bits < 0x38800000)
        return sign | uint16_t(__float_as_uint(fabsf(value) + 0.5f));  // under 2^-14: 0.5's ulp is 2^-24
    return sign | (bits - (112u << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
}

}  // namespace emulator

struct __half {
    uint16_t bits;

    __half() = default;
    __half(float value) : bits(emulator::float_to_half(value)) {}
    __half& operator+=(float other) { return *this = float(*this) + other; }
    operator float() const { return emulator::half_to_float(bits); }
};

struct alignas(4) __half2 {
    __half x, y;
};

using half = __half;
using half2 = __half2;

LADDER_INLINE __half __float2half(float x) { return x; }
LADDER_INLINE __half __float2half_rn(float x) { return x; }
LADDER_INLINE float __half2float(__half x) { return x; }
LADDER_INLINE __half2 __floats2half2_rn(float x, float y) { return {x, y}; }
LADDER_INLINE float2 __half22float2(__half2 pair) { return {pair.x, pair.y}; }
LADDER_INLINE __half __hadd(__half a, __half b) { return float(a) + float(b); }
LADDER_INLINE __half __hmul(__half a, __half b) { return float(a) * float(b); }
LADDER_INLINE __half __hfma(__half a, __half b, __half c) { return fmaf(a, b, c); }
