// The split product of `split_fp16_wgmma` with no pack pass: each operand is read as FP32, and split on the SM.
//
// Producers copy raw tiles into a ring. A consumer warp splits its 16 lines of the large operand into registers, and
// wgmma takes them from there. The small operand has to be in shared memory: the producers split it where it has
// landed. In a cluster, two blocks split half of it each, and swap. If many tiles share it, it comes packed instead,
// and the producers only copy.
//
// ladder: needs sm_90a
#include "../include/group_barrier.cuh"
#include "../include/ptx/copy_arrival.cuh"
#include "../include/ptx/wgmma.cuh"
#include "../include/ring.cuh"
#include "../split/halves.cuh"
#include "../split/sums.cuh"
#include "cluster.cuh"
#include "raw_tile.cuh"
#include "staged_strip.cuh"
#include "stream_k.cuh"

#ifndef SMALL
#define SMALL 128  // lines of the small operand a tile: 64 or 128
#endif
#ifndef LARGE_IS_A
#define LARGE_IS_A 1
#endif
#ifndef SMALL_IS_PACKED
#define SMALL_IS_PACKED 0
#endif
static_assert(CLUSTER == 1 || (CLUSTER == 2 && SMALL == 128 && !SMALL_IS_PACKED), "a granule for each block to split");

constexpr int CONSUMERS = 2, LARGE = CONSUMERS * GRANULE, STRIPS = SMALL / GRANULE, GROUP_WARPS = WARPGROUP / WARP;
constexpr int THREADS = (CONSUMERS + 1) * WARPGROUP, OWN_STRIPS = STRIPS / CLUSTER;
constexpr int BM = LARGE_IS_A ? CLUSTER * LARGE : SMALL, BN = LARGE_IS_A ? SMALL : CLUSTER * LARGE;
constexpr bool LARGE_ALONG_K = LARGE_IS_A ? A_IS_ALONG_K : B_IS_ALONG_K,
               SMALL_ALONG_K = LARGE_IS_A ? B_IS_ALONG_K : A_IS_ALONG_K;
constexpr int STRIPE = LARGE_IS_A ? 12 / CLUSTER : 12;  // rows of tiles that are walked together

struct ForPairs {
    __device__ static unsigned of(unsigned row, unsigned) { return row / 2 % 4 * 8; }
};
struct ForPatches {
    __device__ static unsigned of(unsigned row, unsigned col) { return (SMALL_ALONG_K ? col / 32 : row / 8) * 4; }
};
using LargeTile = RawTile<LARGE, LARGE_ALONG_K, ForPairs>;
using SmallTile = RawTile<GRANULE, SMALL_ALONG_K, ForPatches>;

constexpr int STAGE_BYTES = STRIPS * GRANULE_BYTES + LargeTile::BYTES, STAGES = 192 * 1024 / STAGE_BYTES;
using Stages = Ring<STAGES, STAGE_BYTES>;  // a stage is `full` once its raw tiles have landed

struct alignas(16) SentScale : Scale {
    uint32_t padding[3];  // to the shortest bulk copy
};

// The rest of shared memory.
struct Shared {
    float staging[CONSUMERS * GROUP_WARPS][STRIP_BYTES / sizeof(float)];
    uint64_t halves_ready[STAGES], extremes_known;  // mbarriers
    SentScale scales[STAGES][STRIPS];
    Extremes extremes[2][GROUP_WARPS];
    char ring[Stages::BYTES];

    __device__ char* stage(const Stages& at) { return ring + (at.stage() - shared_address(ring)); }
    __device__ uint32_t ready(const Stages& at) const { return shared_address(&halves_ready[at.index]); }
};

// Selects the tile's member of the batch, and returns its top left element.
__device__ __forceinline__ Place select_tile(Product& product, int tile) {
    const int down = ceil_div(product.c.rows, BM), across = ceil_div(product.c.cols, BN);
    if (product.members > 1) product.select(tile / (down * across)), tile %= down * across;
    const Place place = tile_in_stripes(tile, down, across, STRIPE);
    return {place.row * BM, place.col * BN};
}

// The producer warpgroup, as it follows its copies round the ring and turns their raw tiles into granules.
struct SmallSplitter {
    Stages ring;
    GroupBarrier barrier;

    __device__ __forceinline__ void split_next(Shared& shared) {
        using Share = GranuleShare<SMALL_ALONG_K>;
        const unsigned own = SmallTile::offset_of(Share::line(), Share::chunk() * 8);
        ring.wait_until_full();
#pragma unroll 1
        for (int s = cluster_rank(); s < cluster_rank() + OWN_STRIPS; s++) {
            char* granule = shared.stage(ring) + s * GRANULE_BYTES;
            Share share;
#pragma unroll
            for (int p = 0; p < 2; p++)
#pragma unroll
                for (int run = 0; run < 4; run++) {
                    const unsigned further =
                        SMALL_ALONG_K ? SmallTile::offset_of(run, p * 4) : SmallTile::offset_of(0, p * 4 + run);
                    share.patches[p].set(run, *(const float4*)(granule + SmallTile::combined(own, further)));
                }
            // Past the barrier, every warp has read the raw tile that the halves overwrite.
            const Scale scale = share.pack(granule, shared.extremes[barrier.parity], [&] { barrier.sync(); });
            if (threadIdx.x % WARPGROUP == 0) shared.scales[ring.index][s] = {scale};
        }
        fence_for_products();
        if constexpr (CLUSTER > 1)
            swap_halves(shared);
        else
            warp_arrives(shared.ready(ring));
        ring.advance();
    }

    // Each warp sends the other block its part of the granule, and expects as much back. The first adds the scale.
    __device__ __forceinline__ void swap_halves(Shared& shared) const {
        constexpr int PART = GRANULE_BYTES / GROUP_WARPS;
        __syncwarp();
        if (threadIdx.x % WARP != 0) return;
        const int warp = threadIdx.x % WARPGROUP / WARP, other = 1 - cluster_rank();
        const uint32_t ready = shared.ready(ring), scale = shared_address(&shared.scales[ring.index][cluster_rank()]);
        bulk_copy_in_cluster(ring.stage() + cluster_rank() * GRANULE_BYTES + warp * PART, other, PART, ready);
        if (warp == 0) bulk_copy_in_cluster(scale, other, sizeof(SentScale), ready);
        barrier_expect(ready, PART + (warp == 0 ? sizeof(SentScale) : 0));
    }
};

__device__ __forceinline__ void produce(Shared& shared, Stages ring, const Product& batch, const Packed& packed,
                                        const Schedule& schedule) {
    constexpr int SMALL_COPIERS = WARPGROUP / OWN_STRIPS;  // threads a granule
    const int strip = cluster_rank() + threadIdx.x % WARPGROUP / SMALL_COPIERS;
    SmallSplitter splitter{ring, {shared_address(&shared.extremes_known)}};
    int unsplit = 0;  // stages
    schedule.for_each_piece<CLUSTER>([&](Piece piece) {
        Product product = batch;
        const Place corner = select_tile(product, piece.tile);
        const int small_line = (LARGE_IS_A ? corner.col : corner.row) + strip * GRANULE, k = piece.first_step * GRANULE;
        const int large_line = (LARGE_IS_A ? corner.row : corner.col) + cluster_rank() * LARGE;
        LargeTile::Copier<WARPGROUP> large(LARGE_IS_A ? product.a : product.b, large_line, k);
        SmallTile::Copier<SMALL_COPIERS> small(LARGE_IS_A ? product.b : product.a, small_line, k);
        const char* granule = packed.granule(small_line / GRANULE, piece.first_step);
        for (int step = 0; step < piece.steps; step++, granule += GRANULE_BYTES, ring.advance()) {
            if (unsplit == STAGES - 1) splitter.split_next(shared), unsplit--;
            ring.wait_until_empty();
            if constexpr (!SMALL_IS_PACKED) {
                small.start_next(ring.stage() + strip * GRANULE_BYTES), unsplit++;
            } else if (threadIdx.x % SMALL_COPIERS == 0) {
                barrier_expect(shared.ready(ring), GRANULE_BYTES);
                bulk_copy(ring.stage() + strip * GRANULE_BYTES, granule, GRANULE_BYTES, shared.ready(ring));
            }
            large.start_next(ring.stage() + STRIPS * GRANULE_BYTES);
            arrive_after_copies(ring.full());
        }
    });
    for (; unsplit > 0; unsplit--) splitter.split_next(shared);
    commit_copies(), wait_for_copies<0>();
}

// A warp's 16 lines of the large operand over one step, as wgmma takes them. It does not care which line is which, so
// lane (g, t) takes the neighbours 2g and 2g + 1, and its loads are pairs in either layout.
struct LargeHalves {
    uint32_t high[GRANULE / 16][4], low[GRANULE / 16][4];
    Scale scale;

    __device__ __forceinline__ explicit LargeHalves(const char* tile) {
        const unsigned own = LargeTile::offset_of(threadIdx.x / 4 * 2, threadIdx.x % 4 * 2);
        float values[GRANULE / 8][2][2];  // [8 along K][stored row][stored column]
        Extremes of_row[2] = {Extremes::of_nothing(), Extremes::of_nothing()};
#pragma unroll
        for (int i = 0; i < GRANULE / 4; i++) {
            const unsigned further =
                LARGE_ALONG_K ? LargeTile::offset_of(i % 2, i / 2 * 8) : LargeTile::offset_of(0, i / 2 * 8 + i % 2);
            const float2 pair = *(const float2*)(tile + LargeTile::combined(own, further));
            values[i / 2][i % 2][0] = pair.x, values[i / 2][i % 2][1] = pair.y;
            of_row[i % 2].take(Extremes::of(pair.x)), of_row[i % 2].take(Extremes::of(pair.y));
        }
        of_row[0].take(of_row[1]);
        const Scaling scaling(of_row[0].of_warp());
        scale = scaling.scale;
#pragma unroll
        for (int i = 0; i < GRANULE / 4; i++) {
            const auto at = [&](int k) { return LARGE_ALONG_K ? values[i / 2][i % 2][k] : values[i / 2][k][i % 2]; };
            scaling.split(at(0), at(1), high[i / 4][i % 4], low[i / 4][i % 4]);
        }
#pragma unroll
        for (int k = 0; k < GRANULE / 16; k++) pin(high[k]), pin(low[k]);
    }
};

// As in `split_fp16_wgmma`, but the high products go a strip at a time, which leaves registers for the halves.
__device__ __forceinline__ void multiply_stage(Sums<STRIPS>& sums, const LargeHalves& large, uint32_t granules) {
    constexpr int SLICES = HIGH_DEPTH / 16, TURNS = GRANULE / HIGH_DEPTH * STRIPS, CROSS_SLICES = GRANULE / 16 / TURNS;
    constexpr int SLICE = 2, LOW = LOW_OFFSET >> 4, STRIP = GRANULE_BYTES >> 4;  // as a descriptor counts
    const uint64_t small = operand_descriptor(granules, GROUP_BYTES);
    float high[STRIP_SUMS];
    pin(sums.cross);
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
        const int strip = turn % STRIPS, first = turn / STRIPS * SLICES;
        begin_products();
#pragma unroll
        for (int k = first; k < first + SLICES; k++)
            wgmma(high, large.high[k], small + strip * STRIP + k * SLICE, k > first);
        commit_products();
#pragma unroll
        for (int k = turn * CROSS_SLICES; k < (turn + 1) * CROSS_SLICES; k++) {
            wgmma(sums.cross, large.low[k], small + k * SLICE, true);
            wgmma(sums.cross, large.high[k], small + LOW + k * SLICE, true);
        }
        commit_products();
        wait_for_products<1>();
        pin(high);
#pragma unroll
        for (int i = 0; i < STRIP_SUMS; i++) sums.add_high(strip * STRIP_SUMS + i, high[i]);
        pin(sums.totals);
    }
    wait_for_products<0>();
    pin(sums.cross);
}

// Where a piece that is not a whole tile goes. `corner` is the tile's, and only what lies inside C is stored.
__device__ __forceinline__ Epilogue slot_for(float* slots, int slot, const Output& c, Place corner) {
    const int rows = min(BM, c.rows - corner.row), cols = min(BN, ceil_div(c.cols - corner.col, 4) * 4);
    return {{slots + (size_t)slot * BM * BN, rows, cols, 1, 0, BN}};
}

__device__ __forceinline__ void consume(Shared& shared, Stages& ring, const Product& batch, const Packed& packed,
                                        float* slots, Piece piece) {
    Product product = batch;
    const Place corner = select_tile(product, piece.tile);
    const Scale* scales[STRIPS];
    for (int s = 0; s < STRIPS; s++)
        scales[s] = packed.scales_of((LARGE_IS_A ? corner.col : corner.row) / GRANULE + s) + piece.first_step;

    Sums<STRIPS> sums;
    for (int step = 0; step < piece.steps; step++, ring.advance()) {
        Scale of_small[STRIPS];
        for (int s = 0; s < STRIPS && SMALL_IS_PACKED; s++) of_small[s] = {__ldg(&scales[s][step].bits)};
        const uint32_t stage = same_in_warp(ring.stage());
        ring.wait_until_full();
        const LargeHalves large(shared.stage(ring) + STRIPS * GRANULE_BYTES);
        barrier_wait(shared.ready(ring), ring.parity);
        for (int s = 0; s < STRIPS && !SMALL_IS_PACKED; s++) of_small[s] = shared.scales[ring.index][s];
        sums.begin_step(step, large.scale, of_small);
        multiply_stage(sums, large, stage);
        if constexpr (CLUSTER > 1) {
            __syncwarp();
            if (threadIdx.x % WARP < CLUSTER) barrier_arrive(ring.empty(), threadIdx.x % WARP);
        } else {
            warp_arrives(ring.empty());
        }
    }
    sums.take_cross();

    const int warp = threadIdx.x / WARP, line = cluster_rank() * LARGE + warp * STRIP_ROWS;
    const StagedStrip<LARGE_IS_A> strip{shared.staging[warp]};
    const bool is_whole = piece.slot == Piece::WHOLE;
    product.a.cols = product.b.cols = min(product.a.cols, (piece.first_step + piece.steps) * GRANULE);
#pragma unroll
    for (int s = 0; s < STRIPS; s++) {
        const Place in_tile = LARGE_IS_A ? Place{line, s * GRANULE} : Place{s * GRANULE, line};
        const Place in_c = {corner.row + in_tile.row, corner.col + in_tile.col};
        if (in_c.row >= product.c.rows || in_c.col >= product.c.cols) continue;
        if (!strip.take(sums.totals + s * STRIP_SUMS, sums.guards[s]))
            strip.mend(product.a, product.b, in_c, piece.first_step * GRANULE);
        strip.store(is_whole ? product.c : slot_for(slots, piece.slot, product.c, corner), is_whole ? in_c : in_tile);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) CLUSTER_DIMS
    one_pass(Product product, Packed packed, Schedule schedule, float* slots) {
    extern __shared__ __align__(16) char memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    Stages ring(shared.ring);
    ring.init(WARPGROUP, CLUSTER * CONSUMERS * GROUP_WARPS);
    if (threadIdx.x < STAGES)
        barrier_init(shared_address(&shared.halves_ready[threadIdx.x]), SMALL_IS_PACKED ? STRIPS : GROUP_WARPS);
    if (threadIdx.x == 0) barrier_init(shared_address(&shared.extremes_known), GROUP_WARPS);
    sync_blocks();
    wait_for_earlier_kernels();

    constexpr int REGISTERS = SMALL_IS_PACKED ? 232 : STRIPS == 2 ? 216 : 200;  // of a consumer; a block has 3 x 168
    if (same_in_warp(threadIdx.x / WARPGROUP) == CONSUMERS) {
        shrink_registers<3 * 168 - CONSUMERS * REGISTERS>();
        produce(shared, ring, product, packed, schedule);
    } else {
        grow_registers<REGISTERS>();
        schedule.for_each_piece<CLUSTER>([&](Piece piece) { consume(shared, ring, product, packed, slots, piece); });
    }
    if constexpr (CLUSTER > 1) sync_cluster();  // a block's memory must outlive the other's copies and arrivals
}

LAUNCH(one_pass, Launch().block(THREADS).tile(BM, BN).shared(sizeof(Shared)).cluster(CLUSTER));

// The second pass of stream-K: a thread adds up one quad of a tile that was cut.
constexpr int SUM_THREADS = 128, SUM_ROWS = SUM_THREADS * 4 / BN;

// AT_ONCE loads are in flight together.
template <int AT_ONCE>
__device__ __forceinline__ void sum_pieces(Product product, Schedule schedule, const float* slots) {
    const int cut = blockIdx.x / (BM / SUM_ROWS), first = schedule.first_slot(cut), last = schedule.last_slot(cut);
    const int row = blockIdx.x % (BM / SUM_ROWS) * SUM_ROWS + threadIdx.x / (BN / 4), col = threadIdx.x % (BN / 4) * 4;
    const Place corner = select_tile(product, schedule.whole_tiles + cut);
    wait_for_earlier_kernels();
    if (corner.row + row >= product.c.rows || corner.col + col >= product.c.cols) return;
    float total[4] = {};
    for (int slot = first; slot <= last; slot += AT_ONCE) {
        float4 quads[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            quads[i] = slot + i <= last ? quad_at(slots + ((size_t)(slot + i) * BM + row) * BN + col) : float4{};
#pragma unroll
        for (const float4& quad : quads) total[0] += quad.x, total[1] += quad.y, total[2] += quad.z, total[3] += quad.w;
    }
    product.c.put_quad(corner.row + row, corner.col + col, total);
}

// Without the 1 in their bounds, the compiler saves registers by waiting for one load after another.
extern "C" __global__ void __launch_bounds__(SUM_THREADS, 1)
    sum_few_pieces(Product product, Schedule schedule, const float* slots) {
    sum_pieces<4>(product, schedule, slots);
}

extern "C" __global__ void __launch_bounds__(SUM_THREADS, 1)
    sum_many_pieces(Product product, Schedule schedule, const float* slots) {
    sum_pieces<32>(product, schedule, slots);
}

LAUNCH(sum_few_pieces, Launch().block(SUM_THREADS).tile(SUM_ROWS, BN));
LAUNCH(sum_many_pieces, Launch().block(SUM_THREADS).tile(SUM_ROWS, BN));
