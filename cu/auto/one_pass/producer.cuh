// The producer warpgroup of `one_pass`: it fills the ring, and splits the small operand unless that comes packed.
#pragma once
#include "../../include/group_barrier.cuh"
#include "../../include/ptx/copy_arrival.cuh"
#include "rising_scales.cuh"
#include "tiles.cuh"

// Follows the copies round the ring, and turns raw tiles into granules where they lie. A warp takes 16 lines of each.
struct SmallSplitter {
    Stages ring;
    GroupBarrier barrier;
    unsigned last_steps = 0;  // a bit for each stage that ends a piece
    RisingScales lines[OWN_STRIPS];

    // A lane has chunks t and t + 4 of two lines. The eight lanes that store together have lines that are four apart,
    // and so meet no bank conflict.
    __device__ static int first_line() {
        const unsigned g = threadIdx.x % WARP / 4;
        return threadIdx.x % WARPGROUP / WARP * 16 + (g % 2 * 2 + g / 2 % 2 + g / 4 * 4) * 2;
    }

    __device__ __forceinline__ static void read(float (&values)[2][16], const char* tile) {
        const unsigned own = SmallTile::offset_of(first_line(), threadIdx.x % 4 * 8);
        constexpr int WIDTH = SMALL_ALONG_K ? 4 : 1;
#pragma unroll
        for (int i = 0; i < 16; i += WIDTH) {
            const auto at = [&](int line) {
                return tile + combined(own, SmallTile::offset_of(line, i / 8 * 32 + i % 8));
            };
            if constexpr (SMALL_ALONG_K) {
                read_quads<4>(&values[0][i], (const float*)at(0)), read_quads<4>(&values[1][i], (const float*)at(1));
            } else {
                const float2 pair = *(const float2*)at(0);
                values[0][i] = pair.x, values[1][i] = pair.y;
            }
        }
    }

    __device__ __forceinline__ void split_granule(char* granule, Run* runs, RisingScales& pair, bool is_last) {
        const bool has_lines = STRIP_LINES == GRANULE || first_line() < STRIP_LINES;
        float values[2][16];
        if (has_lines) read(values, granule), pair.fit(values);
        // The halves overwrite the raw tile. Along K, that is only where this warp has read.
        SMALL_ALONG_K ? __syncwarp() : barrier.sync();
        if (!has_lines) return;
        const unsigned own = chunk_offset(first_line(), threadIdx.x % 4);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float* eight = &values[i / 2][i % 2 * 8];
            char* chunk = granule + combined(own, chunk_offset(i / 2, i % 2 * 4));
            Scaling(pair.scales[i / 2]).store_chunk(eight, eight + 4, chunk);
        }
        uint2 both = {Run::of(pair.scales[0]).bits, Run::of(pair.scales[1]).bits};
        if (is_last) both = {pair.whole_line(0).bits, pair.whole_line(1).bits}, pair = {};
        if (threadIdx.x % 4 == 0) *(uint2*)(runs + first_line()) = both;
    }

    __device__ __forceinline__ void split_next(Shared& shared) {
        ring.wait_until_full();
#pragma unroll
        for (int s = 0; s < OWN_STRIPS; s++) {
            const int strip = cluster_rank() + s;
            split_granule(shared.stage(ring) + strip * GRANULE_BYTES, shared.runs[ring.index] + strip * GRANULE,
                          lines[s], last_steps >> ring.index & 1);
        }
        last_steps &= ~(1u << ring.index);
        fence_for_products();
        if constexpr (CLUSTER > 1)
            swap_halves(shared);
        else
            warp_arrives(shared.ready(ring));
        ring.advance();
    }

    // Each warp sends the other block its lines, and expects as many back.
    __device__ __forceinline__ void swap_halves(Shared& shared) const {
        constexpr int HALVES = GRANULE_BYTES / GROUP_WARPS, RUNS = 16 * sizeof(Run);
        __syncwarp();
        if (threadIdx.x % WARP != 0) return;
        const int part = cluster_rank() * GROUP_WARPS + threadIdx.x % WARPGROUP / WARP, other = 1 - cluster_rank();
        const uint32_t ready = shared.ready(ring);
        bulk_copy_in_cluster(ring.stage() + part * HALVES, other, HALVES, ready);
        bulk_copy_in_cluster(shared_address(shared.runs[ring.index]) + part * RUNS, other, RUNS, ready);
        barrier_expect(ready, HALVES + RUNS);
    }
};

// Starts the copies of one piece, step after step.
struct PieceCopier {
    static constexpr int SMALL_COPIERS = WARPGROUP / OWN_STRIPS;  // threads per granule
    static constexpr int PACKED_BYTES = STRIP_LINES / 8 * GROUP_BYTES;
    LargeTile::Copier<WARPGROUP> large;
    SmallTile::Copier<SMALL_COPIERS> small;
    const char* granule;
    int steps_left = 0;

    __device__ static int strip() { return cluster_rank() + threadIdx.x % WARPGROUP / SMALL_COPIERS; }

    __device__ __forceinline__ void begin(const Product& batch, const Packed& packed, const Piece& piece) {
        const Part part(batch, piece);
        const int small_line = part.lines.col + strip() * GRANULE;
        large = {part.large, part.lines.row}, small = {part.small, small_line};
        granule = packed.granule(small_line / GRANULE, piece.first_step), steps_left = piece.steps;
    }

    __device__ __forceinline__ void start_next(const Shared& shared, const Stages& ring) {
        const uint32_t of_small = ring.stage() + strip() * GRANULE_BYTES;
        if constexpr (!SMALL_IS_PACKED) {
            small.start_next(of_small);
        } else if (threadIdx.x % SMALL_COPIERS == 0) {
            barrier_expect(shared.ready(ring), PACKED_BYTES);
            bulk_copy(of_small, granule, PACKED_BYTES, shared.ready(ring));
        }
        large.start_next(ring.stage() + STRIPS * GRANULE_BYTES);
        arrive_after_copies(ring.full());
        granule += GRANULE_BYTES, steps_left--;
    }
};

// The copies run up to STAGES - 1 steps ahead of the splitting.
__device__ __forceinline__ void produce(Shared& shared, Stages ring, const Product& batch, const Packed& packed,
                                        const Schedule& schedule) {
    SmallSplitter splitter{ring, {shared_address(&shared.producers_met)}};
    PieceCopier copier;
    int turn = 0, unsplit = 0;
    const auto begin_piece = [&] {
        if (Piece piece; schedule.find<BM, BN, CLUSTER>(piece, turn++, batch)) copier.begin(batch, packed, piece);
    };
    begin_piece();
    wait_for_earlier_kernels();
    while (copier.steps_left > 0 || unsplit > 0) {
        if (!SMALL_IS_PACKED && (unsplit == STAGES - 1 || copier.steps_left == 0)) {
            splitter.split_next(shared), unsplit--;
            continue;
        }
        ring.wait_until_empty();
        copier.start_next(shared, ring);
        if (!SMALL_IS_PACKED) splitter.last_steps |= (copier.steps_left == 0) << ring.index, unsplit++;
        ring.advance();
        if (copier.steps_left == 0) begin_piece();
    }
    commit_copies(), wait_for_copies<0>();
}
