// cp.async (sm_80): global to shared memory without passing through a register.
#pragma once
#include "shared.cuh"

#ifdef LADDER_EMULATOR
#include <twins/async_copy.h>
#else

// Starts a copy of 4 or 16 bytes.
template <int BYTES>
__device__ __forceinline__ void copy_async(uint32_t to, const void* from) {
    static_assert(BYTES == 4 || BYTES == 16, "other widths are not wrapped");
    if constexpr (BYTES == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from) : "memory");
}

// The same, but only the first `valid_bytes` are read; the rest become zero.
template <int BYTES>
__device__ __forceinline__ void copy_async(uint32_t to, const void* from, int valid_bytes) {
    static_assert(BYTES == 4 || BYTES == 16, "other widths are not wrapped");
    if constexpr (BYTES == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid_bytes) : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from), "r"(valid_bytes) : "memory");
}

// The copies that this thread has started since its last commit become one group.
__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most PENDING of this thread's groups are unfinished. Other threads' copies need a barrier too.
template <int PENDING>
__device__ __forceinline__ void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

#endif
