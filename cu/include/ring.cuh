// A ring of stages in shared memory, between a producer that fills them and consumers that read them (sm_90).
//
// Each stage has two mbarriers: `full` when its bytes have come, and `empty` when every consumer has read them. The
// producer and each consumer walk the ring with a copy of this struct. `parity` tells one lap's phase from the next.
#pragma once
#include "ptx/bulk_copy.cuh"
#include "rung.cuh"

template <int STAGES, int STAGE_BYTES>
struct Ring {
    static constexpr int ALIGNMENT = 1024;  // the 128-byte swizzle repeats every 1024 bytes
    static constexpr int BYTES = ALIGNMENT + STAGES * (STAGE_BYTES + 16);
    uint32_t start;
    int index = 0, parity = 0;

    __device__ explicit Ring(const void* memory) : start(ceil_div(shared_address(memory), ALIGNMENT) * ALIGNMENT) {}

    // Every thread calls this, and then a barrier.
    __device__ void init(int producers, int consumers) const {
        if (threadIdx.x >= STAGES) return;
        barrier_init(barriers(threadIdx.x), producers);
        barrier_init(barriers(threadIdx.x) + 8, consumers);
    }

    __device__ uint32_t barriers(int stage) const { return start + STAGES * STAGE_BYTES + 16 * stage; }
    __device__ uint32_t stage() const { return start + index * STAGE_BYTES; }
    __device__ uint32_t full() const { return barriers(index); }
    __device__ uint32_t empty() const { return full() + 8; }

    __device__ void wait_until_full() const { barrier_wait(full(), parity); }
    __device__ void wait_until_empty() const { barrier_wait(empty(), parity ^ 1); }  // at once, on the first lap
    __device__ void advance() {
        if (++index == STAGES) index = 0, parity ^= 1;
    }
};
