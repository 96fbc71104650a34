// Keeps the compiler from moving the making, or a use, of a register across this point. It costs no instruction.
#pragma once
#include <stdint.h>

#ifdef LADDER_EMULATOR
inline void pin(float&) {}
inline void pin(uint32_t&) {}
#else
__device__ __forceinline__ void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
__device__ __forceinline__ void pin(uint32_t& value) { asm volatile("" : "+r"(value)::"memory"); }
#endif

template <class T, int COUNT>
__device__ __forceinline__ void pin(T (&values)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) pin(values[i]);
}
