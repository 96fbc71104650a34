// Lets an mbarrier wait for cp.async copies, so that threads other than the copier may wait for them.
#pragma once
#include "async_copy.cuh"
#include "bulk_copy.cuh"

// Makes this thread's arrival, once all the copies that it has started have landed.
__device__ __forceinline__ void arrive_after_copies(uint32_t barrier) {
#ifdef LADDER_EMULATOR
    emulator::land_all(emulator::COPIES);
    barrier_arrive(barrier);
#else
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
#endif
}
