// Keeps the compiler from moving a write or a read of a register across this point. It costs no instruction.
#pragma once
#include <stdint.h>

#ifdef LADDER_EMULATOR
inline void pin(float&) {}
inline void pin(uint32_t&) {}
inline void schedule_apart(int, int) {}
#else
__device__ __forceinline__ void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
__device__ __forceinline__ void pin(uint32_t& value) { asm volatile("" : "+r"(value)::"memory"); }

// pin() binds only nvcc's front end. ptxas orders the instructions, but moves none across a branch: this one is never
// taken. `count` is any value that is not negative, and that the compiler cannot know; `place` tells one such
// branch from the next, which would otherwise be merged.
__device__ __forceinline__ void schedule_apart(int count, int place) {
    asm volatile("" : "+r"(count));
    if (count == -1 - place) asm volatile("exit;");
}
#endif

template <class T, int COUNT>
__device__ __forceinline__ void pin(T (&values)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) pin(values[i]);
}
