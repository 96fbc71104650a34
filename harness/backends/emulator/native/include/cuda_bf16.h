// bfloat16 in software: storage, and conversions that round to nearest even.
#pragma once
#include "../builtins/arithmetic.h"
#include "../builtins/memory.h"

struct __nv_bfloat16 {
    uint16_t bits;

    __nv_bfloat16() = default;
    __nv_bfloat16(float value) {
        const uint32_t word = __float_as_uint(value);
        bits = value != value ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
    }
    operator float() const { return __uint_as_float(uint32_t(bits) << 16); }
};

using nv_bfloat16 = __nv_bfloat16;

LADDER_INLINE __nv_bfloat16 __float2bfloat16(float x) { return x; }
LADDER_INLINE __nv_bfloat16 __float2bfloat16_rn(float x) { return x; }
LADDER_INLINE float __bfloat162float(__nv_bfloat16 x) { return x; }
