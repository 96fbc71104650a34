// Tensor copies (sm_90): the TMA unit moves a box of a matrix between global and shared memory. One thread starts it.
//
// A tensor map says where the matrix lies, how large a box is and how it is swizzled. What lies outside the matrix is
// read as zeros, and is not written. A box's corner is given as (column, row) of the matrix as it is stored.
#pragma once
#include "bulk_copy.cuh"

// A CUtensorMap. A kernel takes it as `const __grid_constant__`; see `tensor_map` in documents/reference/plans.md.
struct alignas(64) TensorMap {
    uint64_t opaque[16];
};

__device__ __forceinline__ void prefetch_map(const TensorMap& map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

__device__ __forceinline__ void load_box(uint32_t to, const TensorMap& map, int col, int row, uint32_t barrier) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
            to),
        "l"(&map), "r"(col), "r"(row), "r"(barrier)
        : "memory");
}

// One read of the L2, delivered to the same address and barrier in each of the cluster's first `blocks` blocks.
__device__ __forceinline__ void load_box_to_all(uint32_t to, const TensorMap& map, int col, int row, uint32_t barrier,
                                                int blocks) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
        "[%0], [%1, {%2, %3}], [%4], %5;" ::"r"(to),
        "l"(&map), "r"(col), "r"(row), "r"(barrier), "h"(uint16_t((1 << blocks) - 1))
        : "memory");
}

// Starts a store, as a group of its own.
__device__ __forceinline__ void store_box(const TensorMap& map, int col, int row, uint32_t from) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map), "r"(col),
                 "r"(row), "r"(from)
                 : "memory");
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// Waits until all but PENDING of this thread's stores have read their shared memory.
template <int PENDING>
__device__ __forceinline__ void wait_for_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}
