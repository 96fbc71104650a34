// CUDA's names in OpenCL C, for portable.cuh.
#pragma once
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define KERNEL(x, y) __kernel __attribute__((reqd_work_group_size(x, y, 1))) void
#define FUNCTION static inline
#define GLOBAL __global
typedef long Offset;

#define threadIdx ((uint2)((uint)get_local_id(0), (uint)get_local_id(1)))
#define blockIdx ((uint2)((uint)get_group_id(0), (uint)get_group_id(1)))
#define __shared__ __local
#define __syncthreads() barrier(CLK_LOCAL_MEM_FENCE)

// OpenCL's own min and max are undefined on infinities, which the tropical semirings need.
#undef min
#undef max
#define min(a, b) ((b) < (a) ? (b) : (a))
#define max(a, b) ((b) > (a) ? (b) : (a))

// A 16-bit value is kept as its bits, so that a device needs no extension for it. Both round to nearest even.
#if defined(HALF_IS_FLOAT16)
typedef ushort Half;
FUNCTION float from_half(Half bits) { return vload_half(0, (const half*)&bits); }
FUNCTION Half to_half(float value) {
    Half bits;
    vstore_half_rte(value, 0, (half*)&bits);
    return bits;
}
#elif defined(HALF_IS_BFLOAT16)
typedef ushort Half;
FUNCTION float from_half(Half bits) { return as_float((uint)bits << 16); }
FUNCTION Half to_half(float value) {
    const uint bits = as_uint(value);
    return isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
#endif

// The host cannot read a program's constants, so the launch is a small kernel that writes struct Launch of rung.cuh.
#define GROUP_AND_TILE(x, y, rows, cols) {x, y, rows, cols, 0, 1}
#define LAUNCH(name, declaration)                            \
    __kernel void name##_launch(__global int* launch) {      \
        const int declared[6] = declaration;                 \
        for (int i = 0; i < 6; i++) launch[i] = declared[i]; \
    }                                                        \
    typedef int name##_declared
