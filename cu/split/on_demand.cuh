// Packing while the product runs: the granules in the order in which the tiles need them, as a queue of tickets.
//
// A granule's scale is also its flag. It reads NOT_YET until the granule has been written. A packer takes whichever
// ticket is next and never waits for another block, so the queue empties however few blocks are running.
#pragma once
#include "../include/group_barrier.cuh"
#include "guard.cuh"
#include "halves.cuh"

struct Granule {
    bool is_of_a;
    int band, step;
};

struct Queue {
    int first_of_a, first_of_b;  // bands that the first round of tiles needs
    int head, length;            // tickets: those that the pass before the product packs, and all
    int* next;

    __device__ int head_steps() const { return head / (first_of_a + first_of_b); }

    // The first round's bands go step by step, as its tiles do. The others follow one by one, B's first.
    __device__ __forceinline__ Granule granule(int ticket, const Packed& b) const {
        const int first = first_of_a + first_of_b;
        if (ticket < first * b.steps) {
            const int band = ticket % first;
            return {band < first_of_a, band < first_of_a ? band : band - first_of_a, ticket / first};
        }
        const int band = ticket / b.steps - first_of_a;
        return {band >= b.bands, band >= b.bands ? band - b.bands + first_of_a : band, ticket % b.steps};
    }
};

__device__ __forceinline__ Scale* scale_of(Granule granule, const Packed& a, const Packed& b) {
    return (granule.is_of_a ? a.scales_of(granule.band) : b.scales_of(granule.band)) + granule.step;
}

template <class Meet>
__device__ __forceinline__ Scale pack_granule(Granule granule, const Original& original, const Packed& a, const Packed& b,
                                              Extremes* of_warps, Meet meet) {
    Strided operand = original.b;
    Packed packed = b;
    if (granule.is_of_a) operand = original.a, packed = a;
    return pack_granule(operand, packed, granule.band, granule.step, of_warps, meet);
}

// What the packers of a block share. Each has two copies, for barriers of either parity.
struct Packers {
    uint64_t barrier;
    Extremes extremes[2][GRANULE_THREADS / WARP];
    int tickets[2];

    // GRANULE_THREADS threads pack until the queue is empty. They meet once a granule; there the leader hands on the
    // next ticket, and learns that the granule before has been written.
    __device__ __forceinline__ void work(const Queue& queue, const Original& original, const Packed& a, const Packed& b) {
        const bool leads = threadIdx.x % GRANULE_THREADS == 0;
        GroupBarrier group{shared_address(&barrier)};
        Scale *flag = nullptr, scale = {};
        int ticket = leads ? atomicAdd(queue.next, 1) : 0;
        const auto meet = [&] {
            int& handed = tickets[group.parity];
            if (leads) handed = ticket;
            group.sync();
            ticket = handed;
            if (leads && flag) __threadfence(), *(volatile uint32_t*)&flag->bits = scale.bits;
        };
        for (meet(); ticket < queue.length;) {
            const Granule granule = queue.granule(ticket, b);
            if (leads) ticket = atomicAdd(queue.next, 1);
            scale = pack_granule(granule, original, a, b, extremes[group.parity], meet);
            flag = scale_of(granule, a, b);
        }
        meet();
    }
};
