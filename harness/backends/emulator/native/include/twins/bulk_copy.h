// CPU twins of ptx/bulk_copy.cuh. A copy lands when its barrier is waited for.
#pragma once
#include "../../mbarrier.h"

__device__ inline void barrier_init(uint32_t barrier, int arrivals) {
    emulator::mbarrier::init(emulator::shared_pointer(barrier), arrivals);
}

__device__ inline void barrier_arrive(uint32_t barrier, int rank = emulator::block_rank()) {
    emulator::mbarrier::arrive(emulator::shared_pointer(barrier, rank), 0);
}

__device__ inline void barrier_expect(uint32_t barrier, int bytes) {
    emulator::mbarrier::arrive(emulator::shared_pointer(barrier), bytes);
}

__device__ inline void barrier_wait(uint32_t barrier, int parity) {
    emulator::mbarrier::wait(emulator::shared_pointer(barrier), parity);
}

__device__ inline void bulk_copy(uint32_t to, const void* from, int bytes, uint32_t barrier) {
    emulator::mbarrier::copy(emulator::shared_pointer(to), from, bytes, emulator::shared_pointer(barrier));
}

__device__ inline void bulk_copy_to_all(uint32_t to, const void* from, int bytes, uint32_t barrier, int blocks) {
    for (int rank = 0; rank < blocks; rank++)
        emulator::mbarrier::copy(emulator::shared_pointer(to, rank), from, bytes,
                                 emulator::shared_pointer(barrier, rank));
}

inline void prefetch(const void*) {}

using emulator::sync_cluster;
