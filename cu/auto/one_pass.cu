// The split product of `split_fp16_wgmma` with no pack pass: each operand is read as FP32, and split on the SM.
//
// Producers copy raw tiles into a ring. A consumer warp splits its 16 lines of the large operand into registers, with a
// scale for each line, and wgmma takes them from there. The small operand has to be in shared memory: the producers
// split it where it has landed. If many tiles share it, it comes packed instead, and they only copy.
//
// ladder: needs sm_90a
#include "../include/group_barrier.cuh"
#include "../include/ptx/wgmma.cuh"
#include "../include/ring.cuh"
#include "../split/halves.cuh"
#include "../split/sums.cuh"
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
#ifndef PRODUCERS
#define PRODUCERS 1  // warpgroups
#endif

constexpr int CONSUMERS = 2, LARGE = CONSUMERS * GRANULE, STRIPS = SMALL / GRANULE, GROUP_WARPS = WARPGROUP / WARP;
constexpr int THREADS = (CONSUMERS + PRODUCERS) * WARPGROUP, BM = LARGE_IS_A ? LARGE : SMALL, BN = LARGE_IS_A ? SMALL : LARGE;
constexpr bool LARGE_ALONG_K = LARGE_IS_A ? A_IS_ALONG_K : B_IS_ALONG_K, SMALL_ALONG_K = LARGE_IS_A ? B_IS_ALONG_K : A_IS_ALONG_K;
constexpr int STRIPE = 12;  // rows of tiles that are walked together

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

// The rest of shared memory.
struct Shared {
    float staging[CONSUMERS * GROUP_WARPS][STRIP_BYTES / sizeof(float)];
    uint64_t halves_ready[STAGES], extremes_known[PRODUCERS], turns[CONSUMERS];  // mbarriers
    Scale scales[STAGES][STRIPS];
    Extremes extremes[PRODUCERS][2][GROUP_WARPS];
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

// A producer warpgroup, as it follows its copies round the ring and turns their raw tiles into granules.
struct SmallSplitter {
    Stages ring;
    int group;
    GroupBarrier barrier;

    __device__ __forceinline__ void split_next(Shared& shared) {
        ring.wait_until_full();
        for (int s = group; s < STRIPS; s += PRODUCERS) {
            char* granule = shared.stage(ring) + s * GRANULE_BYTES;
            GranuleShare<SMALL_ALONG_K> share;
#pragma unroll
            for (int p = 0; p < 2; p++)
#pragma unroll
                for (int run = 0; run < 4; run++) {
                    const int line = share.line() + (SMALL_ALONG_K ? run : 0), k = share.chunk() * 8 + p * 4 + (SMALL_ALONG_K ? 0 : run);
                    share.patches[p].set(run, *(const float4*)(granule + SmallTile::offset_of(line, k)));
                }
            // Past the barrier, every warp has read the raw tile that the halves overwrite.
            const Scale scale = share.pack(granule, shared.extremes[group][barrier.parity], [&] { barrier.sync(); });
            if (threadIdx.x % WARPGROUP == 0) shared.scales[ring.index][s] = scale;
        }
        fence_for_products();
        warp_arrives(shared.ready(ring));
        ring.advance();
    }
};

__device__ __forceinline__ void produce(Shared& shared, Stages ring, const Product& batch, const Packed& packed,
                                        const Schedule& schedule, int group) {
    const unsigned thread = threadIdx.x - CONSUMERS * WARPGROUP;
    SmallSplitter splitter{ring, group, {shared_address(&shared.extremes_known[group])}};
    int unsplit = 0;  // stages
    schedule.for_each_piece([&](Piece piece) {
        Product product = batch;
        const Place corner = select_tile(product, piece.tile);
        const int large_line = LARGE_IS_A ? corner.row : corner.col, small_line = LARGE_IS_A ? corner.col : corner.row;
        for (int step = piece.first_step; step < piece.first_step + piece.steps; step++, ring.advance()) {
            if (unsplit == STAGES - 1) splitter.split_next(shared), unsplit--;
            ring.wait_until_empty();
            if constexpr (SMALL_IS_PACKED) {
                if (thread == 0) {
                    barrier_expect(shared.ready(ring), STRIPS * GRANULE_BYTES);
                    for (int s = 0; s < STRIPS; s++)
                        bulk_copy(ring.stage() + s * GRANULE_BYTES, packed.granule(small_line / GRANULE + s, step), GRANULE_BYTES, shared.ready(ring));
                }
            } else {
                for (int s = group; s < STRIPS; s += PRODUCERS)
                    SmallTile::start_copies<WARPGROUP>(ring.stage() + s * GRANULE_BYTES, LARGE_IS_A ? product.b : product.a,
                                                       small_line + s * GRANULE, step * GRANULE, thread % WARPGROUP);
                unsplit++;
            }
#if NO_COPY
            if (step < piece.first_step + STAGES)
#endif
            LargeTile::start_copies<PRODUCERS * WARPGROUP>(ring.stage() + STRIPS * GRANULE_BYTES, LARGE_IS_A ? product.a : product.b,
                                                           large_line, step * GRANULE, thread);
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
    Scale scales[2];  // whether one is lossy is known only for this lane's values

    __device__ __forceinline__ explicit LargeHalves(const char* tile) {
        const int line = threadIdx.x / 4 * 2, t = threadIdx.x % 4;
        float values[2][GRANULE / 8][2];  // [line][pair][k]
#pragma unroll
        for (int pair = 0; pair < GRANULE / 8; pair++)
#pragma unroll
            for (int i = 0; i < 2; i++) {
                const int k = pair * 8 + 2 * t;
                const float2 two = *(const float2*)(tile + (LARGE_ALONG_K ? LargeTile::offset_of(line + i, k) : LargeTile::offset_of(line, k + i)));
                if constexpr (LARGE_ALONG_K)
                    values[i][pair][0] = two.x, values[i][pair][1] = two.y;
                else
                    values[0][pair][i] = two.x, values[1][pair][i] = two.y;
            }
#pragma unroll
        for (int i = 0; i < 2; i++) {
#if NO_SPLIT
            scales[i] = {0x38000000};
            for (int pair = 0; pair < 8; pair++) high[pair / 2][pair % 2 * 2 + i] = __float_as_uint(values[i][pair][0]) & 0xbfffbfff, low[pair / 2][pair % 2 * 2 + i] = __float_as_uint(values[i][pair][1]) & 0xbfffbfff;
            continue;
#endif
            Extremes extremes = Extremes::of_nothing();
#pragma unroll
            for (int e = 0; e < GRANULE / 4; e++) extremes.take(values[i][e / 2][e % 2]);
            for (int distance = 1; distance < 4; distance *= 2)
                extremes.largest = fmaxf(extremes.largest, __shfl_xor_sync(~0u, extremes.largest, distance));
            const Scaling scaling(extremes);
            scales[i] = scaling.scale;
#pragma unroll
            for (int pair = 0; pair < GRANULE / 8; pair++)
                scaling.split(values[i][pair][0], values[i][pair][1], high[pair / 2][pair % 2 * 2 + i], low[pair / 2][pair % 2 * 2 + i]);
        }
    }
};

__device__ __forceinline__ void add_scaled(float (&totals)[STRIP_SUMS], float (&products)[STRIP_SUMS], const float (&factors)[2], float weight) {
    pin(products);
#pragma unroll
    for (int i = 0; i < STRIP_SUMS; i++) totals[i] += factors[i / 2 % 2] * weight * products[i];
    pin(totals);
}

// As in `split_fp16_wgmma`, but the scales change at every step, so the cross products are added up at every step too.
__device__ __forceinline__ void multiply_strip(float (&totals)[STRIP_SUMS], const LargeHalves& large, uint32_t granule, const float (&factors)[2]) {
    constexpr int SLICES = HIGH_DEPTH / 16, LOW = LOW_OFFSET >> 4;  // as a descriptor counts
    const uint64_t small = operand_descriptor(granule, GROUP_BYTES);
    float high[STRIP_SUMS], cross[STRIP_SUMS];
#pragma unroll
    for (int first = 0; first < GRANULE / 16; first += SLICES) {
        begin_products();
#pragma unroll
        for (int k = first; k < first + SLICES; k++) wgmma(high, large.high[k], small + 2 * k, k > first);
        commit_products();
#pragma unroll
        for (int k = first; k < first + SLICES; k++) {
            wgmma(cross, large.low[k], small + 2 * k, k > 0);
            wgmma(cross, large.high[k], small + LOW + 2 * k, true);
        }
        commit_products();
        wait_for_products<1>();
        add_scaled(totals, high, factors, 1);
    }
    wait_for_products<0>();
    add_scaled(totals, cross, factors, 1 / LOW_SCALE);
}

// Where a piece that is not a whole tile goes. `corner` is the tile's, and only what lies inside C is stored.
__device__ __forceinline__ Epilogue slot_for(float* slots, int slot, const Output& c, Place corner) {
    const int rows = min(BM, c.rows - corner.row), cols = min(BN, ceil_div(c.cols - corner.col, 4) * 4);
    return {{slots + (size_t)slot * BM * BN, rows, cols, 1, 0, BN}};
}

__device__ __forceinline__ void consume(Shared& shared, Stages& ring, const Product& batch, const Packed& packed, float* slots, Piece piece, int& turn) {
    Product product = batch;
    const Place corner = select_tile(product, piece.tile);
    float totals[STRIPS][STRIP_SUMS] = {};
    Guard guards[STRIPS][2];
    for (int step = piece.first_step; step < piece.first_step + piece.steps; step++, ring.advance()) {
        Scale of_small[STRIPS];
        if constexpr (SMALL_IS_PACKED) {
#pragma unroll
            for (int s = 0; s < STRIPS; s++) of_small[s] = {__ldg(&packed.scales_of((LARGE_IS_A ? corner.col : corner.row) / GRANULE + s)[step].bits)};
        }
        ring.wait_until_full();
#if ORDER
        barrier_wait(shared_address(&shared.turns[threadIdx.x / WARPGROUP]), turn), turn ^= 1;
#endif
        LargeHalves large(shared.stage(ring) + STRIPS * GRANULE_BYTES);
        pin(large.high[0]), pin(large.high[1]), pin(large.high[2]), pin(large.high[3]);
        pin(large.low[0]), pin(large.low[1]), pin(large.low[2]), pin(large.low[3]);
#if ORDER == 1
        warp_arrives(shared_address(&shared.turns[1 - threadIdx.x / WARPGROUP]));
#endif
        barrier_wait(shared.ready(ring), ring.parity);
        const uint32_t stage = same_in_warp(ring.stage());
#pragma unroll
        for (int s = 0; s < STRIPS; s++) {
            if constexpr (!SMALL_IS_PACKED) of_small[s] = shared.scales[ring.index][s];
            const float factors[2] = {guards[s][0].admit(large.scales[0], of_small[s]), guards[s][1].admit(large.scales[1], of_small[s])};
#if !NO_MMA
            multiply_strip(totals[s], large, stage + s * GRANULE_BYTES, factors);
#endif
#if ORDER == 2
            if (s == 0) warp_arrives(shared_address(&shared.turns[1 - threadIdx.x / WARPGROUP]));
#endif
        }
        warp_arrives(ring.empty());
    }

    const int warp = threadIdx.x / WARP;
    const StagedStrip<LARGE_IS_A> strip{shared.staging[warp]};
    const bool is_whole = piece.slot == Piece::WHOLE;
    product.a.cols = product.b.cols = min(product.a.cols, (piece.first_step + piece.steps) * GRANULE);
#pragma unroll
    for (int s = 0; s < STRIPS; s++) {
        const Place in_tile = LARGE_IS_A ? Place{warp * STRIP_ROWS, s * GRANULE} : Place{s * GRANULE, warp * STRIP_ROWS};
        const Place in_c = {corner.row + in_tile.row, corner.col + in_tile.col};
        if (in_c.row >= product.c.rows || in_c.col >= product.c.cols) continue;
#pragma unroll
        for (Guard& guard : guards[s])  // each of a line's four lanes has answered for a quarter of K
            for (int distance = 1; distance < 4; distance *= 2)
                guard.least_trusted = (guard.least_trusted + __shfl_xor_sync(~0u, guard.least_trusted, distance)) / 2;
        if (!strip.take(totals[s], guards[s])) strip.mend(product.a, product.b, in_c, piece.first_step * GRANULE);
        strip.store(is_whole ? product.c : slot_for(slots, piece.slot, product.c, corner), is_whole ? in_c : in_tile);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) one_pass(Product product, Packed packed, Schedule schedule, float* slots) {
    extern __shared__ __align__(16) char memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    Stages ring(shared.ring);
    ring.init(PRODUCERS * WARPGROUP, CONSUMERS * GROUP_WARPS);
    if (threadIdx.x < STAGES) barrier_init(shared_address(&shared.halves_ready[threadIdx.x]), SMALL_IS_PACKED ? 1 : PRODUCERS * GROUP_WARPS);
    if (threadIdx.x < PRODUCERS) barrier_init(shared_address(&shared.extremes_known[threadIdx.x]), GROUP_WARPS);
    if (threadIdx.x < CONSUMERS) barrier_init(shared_address(&shared.turns[threadIdx.x]), GROUP_WARPS);
    __syncthreads();
    wait_for_earlier_kernels();

    const int group = same_in_warp(threadIdx.x / WARPGROUP);
    if (group >= CONSUMERS) {
        shrink_registers<PRODUCERS == 2 ? 72 : SMALL_IS_PACKED ? 56 : 104>();
        produce(shared, ring, product, packed, schedule, group - CONSUMERS);
    } else {
        grow_registers<PRODUCERS == 2 ? 184 : SMALL_IS_PACKED ? 224 : 200>();
        int turn = 1 - group;
        schedule.for_each_piece([&](Piece piece) { consume(shared, ring, product, packed, slots, piece, turn); });
    }
}

LAUNCH(one_pass, Launch().block(THREADS).tile(BM, BN).shared(sizeof(Shared)));

// The second pass of stream-K: a thread adds up one quad of a tile that was cut.
constexpr int SUM_THREADS = 128, SUM_ROWS = SUM_THREADS * 4 / BN;

extern "C" __global__ void __launch_bounds__(SUM_THREADS) sum_pieces(Product product, Schedule schedule, const float* slots) {
    const int cut = blockIdx.x / (BM / SUM_ROWS), first = schedule.first_slot(cut), last = schedule.last_slot(cut);
    const int row = blockIdx.x % (BM / SUM_ROWS) * SUM_ROWS + threadIdx.x / (BN / 4), col = threadIdx.x % (BN / 4) * 4;
    const Place corner = select_tile(product, schedule.whole_tiles + cut);
    wait_for_earlier_kernels();
    if (corner.row + row >= product.c.rows || corner.col + col >= product.c.cols) return;
    float total[4] = {};
    for (int slot = first; slot <= last; slot += 8) {
        float4 quads[8];
#pragma unroll
        for (int i = 0; i < 8; i++) quads[i] = slot + i <= last ? quad_at(slots + ((size_t)(slot + i) * BM + row) * BN + col) : float4{};
#pragma unroll
        for (const float4& quad : quads) total[0] += quad.x, total[1] += quad.y, total[2] += quad.z, total[3] += quad.w;
    }
    product.c.put_quad(corner.row + row, corner.col + col, total);
}

LAUNCH(sum_pieces, Launch().block(SUM_THREADS).tile(SUM_ROWS, BN));
