// The pack pass, hidden behind the product: a fourth warpgroup packs while the tensor cores multiply.
//
// In `split_fp16_wgmma` the tensor cores wait until all of A and B is packed, and memory then idles while they work.
// Here the first pass packs only what the first tiles need for their first steps. The rest is packed inside the
// product, in the order of need, and a producer copies a granule once its flag is up.
//
// ladder: place 14
// ladder: needs sm_90a
// ladder: takes strides
// ladder: takes a bias
// ladder: uses tensor cores
// ladder: ceiling split_wgmma
// ladder: tune BN 64 128
// ladder: tune CLUSTER 1 2
#define ONLY_TILES
#undef STRIPE  // the plan counts on the default
#include "../split/on_demand.cuh"
#include "split_fp16_wgmma.cu"

constexpr int PRODUCER = CONSUMERS, PACKER = CONSUMERS + 1, ALL_THREADS = (CONSUMERS + 2) * WARPGROUP;
constexpr int AT_ONCE = WARP / 4;  // steps whose flags a warp reads together: four lanes a step

// The first pass: packs the head of the queue, a block a granule, and lowers the flags of the rest.
extern "C" __global__ void __launch_bounds__(GRANULE_THREADS) pack_head(Packed a, Packed b, Original original, Queue queue) {
    __shared__ Extremes extremes[GRANULE_THREADS / WARP];
    wait_for_earlier_kernels();
    const int later = queue.head + blockIdx.x * GRANULE_THREADS + threadIdx.x;
    if (later == queue.head) *queue.next = queue.head;
    if (later < queue.length) *scale_of(queue.granule(later, b), a, b) = {Scale::NOT_YET};
    if (blockIdx.x >= queue.head) return;
    const Granule granule = queue.granule(blockIdx.x, b);
    const Scale scale = pack_granule(granule, original, a, b, extremes, [] { __syncthreads(); });
    if (threadIdx.x == 0) *scale_of(granule, a, b) = scale;
}

LAUNCH(pack_head, Launch().block(GRANULE_THREADS).tile(GRANULE, GRANULE));

// A fence takes microseconds, which the producer cannot spare. So another warp watches the flags, and runs ahead. For
// every AT_ONCE steps that are packed, it fills one place of a ring that has barriers and no data.
using Permits = Ring<4, 0>;

__device__ __forceinline__ void watch_flags(Permits& permits, const Packed& a, const Packed& b, Place corner) {
    const int lane = threadIdx.x % WARP, which = lane % 4;
    const Scale* flags = which < CONSUMERS ? a.scales_of(corner.row / GRANULE + which)
                                           : b.scales_of(corner.col / GRANULE + which % STRIPS);
    for (int first = 0; first < a.steps; first += AT_ONCE, permits.advance()) {
        while (*(const volatile uint32_t*)&flags[min(first + lane / 4, a.steps - 1)].bits == Scale::NOT_YET) __nanosleep(100);
        __threadfence(), fence_for_bulk_copies();
        permits.wait_until_empty();
        warp_arrives(permits.full());
    }
}

// `packed_ahead` steps need no permit to start: the first pass has packed them.
__device__ __forceinline__ void copy_when_packed(Stages& ring, Permits& permits, const Packed& a, const Packed& b, Place corner,
                                                 int packed_ahead) {
    for (int first = 0; first < a.steps; first += AT_ONCE, permits.advance()) {
        if (first >= packed_ahead) permits.wait_until_full();
        copy_steps(ring, a, b, corner, first, min(first + AT_ONCE, a.steps));
        permits.wait_until_full();
        barrier_arrive(permits.empty());
    }
}

extern "C" __global__ void __launch_bounds__(ALL_THREADS, 1) __cluster_dims__(CLUSTER, 1, 1)
    matMult(Packed a, Packed b, Original original, Queue queue) {
    extern __shared__ __align__(16) char memory[];
    Stages ring(memory);
    Packers& packers = *reinterpret_cast<Packers*>(memory + SHARED_BYTES);
    Permits permits(&packers + 1);
    permits.init(1, 1);
    ring.init(1, CLUSTER * CONSUMERS * WARPGROUP / WARP);
    if (threadIdx.x == 0) barrier_init(shared_address(&packers.barrier), WARPGROUP / WARP);
    sync_cluster();
    wait_for_earlier_kernels();

    const int group = same_in_warp(threadIdx.x / WARPGROUP);
    if (group == PACKER) {
        shrink_registers<56>();
        packers.work(queue, original, a, b);
    } else if (group == PRODUCER) {
        shrink_registers<24>();
        if (threadIdx.x % WARPGROUP / WARP == 1) for_each_tile(original.c, [&](Place corner) { watch_flags(permits, a, b, corner); });
        int packed_ahead = queue.head_steps();
        if (threadIdx.x % WARPGROUP == 0)
            for_each_tile(original.c, [&](Place corner) { copy_when_packed(ring, permits, a, b, corner, packed_ahead), packed_ahead = 0; });
    } else {
        grow_registers<216>();
        float* staging = (float*)(memory + Stages::BYTES + threadIdx.x / WARP * STRIP_BYTES);
        for_each_tile(original.c, [&](Place corner) { multiply_tile<true>(ring, a, b, original, corner, group, staging); });
    }
    if (CLUSTER > 1) sync_cluster();  // a block's barriers must outlive the other block's arrivals
}

LAUNCH(matMult, Launch().block(ALL_THREADS).tile(BM, BN).shared(SHARED_BYTES + sizeof(Packers) + Permits::BYTES).cluster(CLUSTER));
