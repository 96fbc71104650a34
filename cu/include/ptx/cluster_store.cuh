// Distributed shared memory (sm_90): a thread writes to another block of its cluster. That block must have started.
#pragma once
#include "bulk_copy.cuh"

// Stores to this address in block `rank`, which sees the value after a cluster barrier.
__device__ __forceinline__ void store_in_cluster(float* address, int rank, float4 quad) {
#ifdef LADDER_EMULATOR
    *(float4*)emulator::shared_pointer(shared_address(address), rank) = quad;
#else
    asm volatile(
        "{.reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1; "
        "st.shared::cluster.v4.f32 [remote], {%2, %3, %4, %5};}" ::"r"(shared_address(address)),
        "r"(rank), "f"(quad.x), "f"(quad.y), "f"(quad.z), "f"(quad.w)
        : "memory");
#endif
}

// A bulk copy from this block to the same address in block `rank`, whose mbarrier counts the bytes.
__device__ __forceinline__ void bulk_copy_in_cluster(uint32_t address, int rank, int bytes, uint32_t barrier) {
#ifdef LADDER_EMULATOR
    emulator::mbarrier::copy(emulator::shared_pointer(address, rank), emulator::shared_pointer(address), bytes,
                             emulator::shared_pointer(barrier, rank));
#else
    asm volatile(
        "{.reg .b32 to, barrier; mapa.shared::cluster.u32 to, %0, %1; mapa.shared::cluster.u32 barrier, %3, %1; "
        "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [to], [%0], %2, [barrier];}" ::"r"(
            address),
        "r"(rank), "r"(bytes), "r"(barrier)
        : "memory");
#endif
}
