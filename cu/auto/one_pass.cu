// The split product of `split_fp16_wgmma` with no pack pass: each operand is read as FP32, and split on the SM.
//
// Producers copy raw tiles into a ring. A consumer warp splits its 16 lines of the large operand into registers, and
// wgmma takes them from there. The small operand has to be in shared memory: the producers split it where it has
// landed. In a cluster, two blocks split half of it each, and swap. If many tiles share it, it comes packed instead,
// and the producers only copy.
//
// There is no repair pass either. When a block has been through its pieces, it goes back to those that the guard gave up.
//
// ladder: needs sm_90a
#include "../split/full_range.cuh"
#include "../split/guard.cuh"
#include "one_pass/consumer.cuh"
#include "one_pass/producer.cuh"
#include "one_pass/staged_strip.cuh"

// Where a piece's sums go, and where its tile starts there. A slot holds only what lies inside C.
struct Destination {
    Epilogue c;
    Place tile;

    __device__ __forceinline__ Destination(const Part& part, int slot, float* slots) : c(part.c), tile(part.in_c) {
        if (slot == Piece::WHOLE) return;
        const int rows = min(BM, c.rows - tile.row), cols = min(BN, ceil_div(c.cols - tile.col, 4) * 4);
        c = {{slots + (size_t)slot * BM * BN, rows, cols, 1, 0, BN}}, tile = {0, 0};
    }

    // From this block's lines of the large and the small operand.
    __device__ Place place_of(int large, int small) const {
        large += cluster_rank() * LARGE;
        return LARGE_IS_A ? Place{tile.row + large, tile.col + small} : Place{tile.row + small, tile.col + large};
    }
};

// Returns whether the warp has stored its sums.
__device__ __forceinline__ bool consume(Shared& shared, Stages& ring, const Product& batch, const Packed& packed,
                                        float* slots, Piece piece) {
    WarpSums sums;
    multiply_piece(sums, shared, ring, batch, packed, piece);
    pin(reinterpret_cast<uint32_t&>(piece.tile));  // or the part is worked out early, and holds registers meanwhile

    const Part part(batch, piece);
    const int warp = threadIdx.x / WARP;
    const Place lines = {part.lines.row + warp * STRIP_ROWS, part.lines.col};
    if (lines.row >= part.large.rows) return true;
    if (!Guard<STRIP_ROWS, SMALL, true>{part.large, part.small, lines}.settle(sums)) return false;

    const Destination to(part, piece.slot, slots);
    const StagedStrip<LARGE_IS_A> strip{shared.staging[warp]};
#pragma unroll
    for (int s = 0; s < STRIPS; s++) {
        if (lines.col + s * GRANULE >= part.small.rows) continue;
        strip.take<WarpSums::COUNT / STRIPS>(sums.totals + s * STRIP_SUMS);
        strip.store(to.c, to.place_of(warp * STRIP_ROWS, s * GRANULE));
    }
    return true;
}

// All consumers compute the lines of the warps in `given_up` again, in the memory of the ring.
__device__ __forceinline__ void repair(Shared& shared, GroupBarrier& barrier, const Product& batch, float* slots,
                                       Piece piece, unsigned given_up) {
    using Tile = FullRangeTile<STRIPS * GRANULE, LARGE_ALONG_K, SMALL_ALONG_K>;
    static_assert(Tile::ROWS == LARGE && Tile::THREADS == CONSUMERS * WARPGROUP && Tile::BYTES <= STAGES * STAGE_BYTES);
    const Part part(batch, piece);
    Tile tile(shared.stage(Stages(shared.ring)), given_up);
    tile.compute(part.large, part.small, part.lines, [&] { barrier.sync(); });
    pin(reinterpret_cast<uint32_t&>(piece.tile));
    const Destination to(Part(batch, piece), piece.slot, slots);
    tile.hand_out([&](int large, int small, const float* sums) {
        const Place place = to.place_of(large, small);
        if constexpr (LARGE_IS_A)
            to.c.put_quad(place.row, place.col, sums);
        else
            for (int i = 0; i < 4; i++) to.c.put(place.row + i, place.col, sums[i]);
    });
}

// `verdicts` has a byte for each consumer warp and each piece.
__device__ __forceinline__ void consume_all(Shared& shared, Stages ring, const Product& batch, const Packed& packed,
                                            const Schedule& schedule, float* slots, uint8_t* verdicts) {
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const auto verdicts_of = [&](int turn) { return verdicts + ((size_t)turn * gridDim.x + blockIdx.x) * CONSUMER_WARPS; };
    int turn = 0;
    if (lane == 0) shared.has_given_up[warp] = false;
    schedule.for_each_piece<CLUSTER>([&](Piece piece) {
        const bool is_given_up = !consume(shared, ring, batch, packed, slots, piece);
        if (lane == 0) verdicts_of(turn)[warp] = is_given_up;
        if (lane == 0 && is_given_up) shared.has_given_up[warp] = true;
        turn++;
    });

    GroupBarrier barrier{shared_address(&shared.consumers_met)};
    CLUSTER > 1 ? sync_cluster() : barrier.sync();  // nobody reads the ring any longer
    if (!__any_sync(~0u, shared.has_given_up[lane % CONSUMER_WARPS])) return;
    turn = 0;
    schedule.for_each_piece<CLUSTER>([&](Piece piece) {
        const unsigned given_up = __ballot_sync(~0u, lane < CONSUMER_WARPS && verdicts_of(turn)[lane]);
        if (given_up) repair(shared, barrier, batch, slots, piece, given_up);
        turn++;
    });
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) CLUSTER_DIMS
    one_pass(Product product, Packed packed, Schedule schedule, float* slots, uint8_t* verdicts) {
    extern __shared__ __align__(16) char memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    Stages ring(shared.ring);
    ring.init(WARPGROUP, CLUSTER * CONSUMER_WARPS);
    if (threadIdx.x < STAGES)
        barrier_init(shared_address(&shared.halves_ready[threadIdx.x]), SMALL_IS_PACKED ? STRIPS : GROUP_WARPS);
    if (threadIdx.x == 0) barrier_init(shared_address(&shared.producers_met), GROUP_WARPS);
    if (threadIdx.x == 0) barrier_init(shared_address(&shared.consumers_met), CONSUMER_WARPS);
    sync_blocks();
    wait_for_earlier_kernels();

    constexpr int REGISTERS = SMALL_IS_PACKED ? 232 : STRIPS == 2 ? 216 : 200;  // of a consumer; a block has 3 x 168
    if (same_in_warp(threadIdx.x / WARPGROUP) == CONSUMERS) {
        shrink_registers<3 * 168 - CONSUMERS * REGISTERS>();
        produce(shared, ring, product, packed, schedule);
        if constexpr (CLUSTER > 1) sync_cluster();  // a block's memory must outlive the other's copies and arrivals
    } else {
        grow_registers<REGISTERS>();
        consume_all(shared, ring, product, packed, schedule, slots, verdicts);
    }
}

LAUNCH(one_pass, Launch().block(THREADS).tile(BM, BN).shared(sizeof(Shared)).cluster(CLUSTER));
