// A one-pass product for skinny and small shapes, where an operand is used too few times to be worth packing.
//
// Each warp reads its operands straight into registers, and splits them there into a high and a low TF32. The warps of
// a block share K instead of C, which fills the card even when C is small. On sm_90 the blocks of a cluster may
// share it too, which spares a second pass.
//
// ladder: needs sm_80
#include "../include/ptx/mma.cuh"
#include "cluster.cuh"
#include "in_registers.cuh"
#include "panel.cuh"
#include "product.cuh"

#ifndef BM
#define BM 32  // rows of C per block: 16, 32 or 64
#endif
#ifndef BN
#define BN 32  // columns of C per block: 16, 32 or 64
#endif
#ifndef WARPS
#define WARPS 8
#endif
#ifndef MIN_BLOCKS
#define MIN_BLOCKS 1
#endif

constexpr int THREADS = WARPS * WARP, SHARES = CLUSTER * WARPS;
constexpr int OWN_ROWS = BM / CLUSTER, OWN = OWN_ROWS * BN;  // the part of the tile that a block adds up

using ReaderA = PanelReader<BM, A_IS_ALONG_K>;
using ReaderB = PanelReader<BN, B_IS_ALONG_K>;
constexpr int TM = ReaderA::SLOTS, TN = 2 * ReaderB::SLOTS, RUN = ReaderB::RUN;  // a lane's sums

template <int SLOTS>
struct Halves {
    uint32_t high[SLOTS][4], low[SLOTS][4];

    __device__ __forceinline__ Halves(const float (&panel)[SLOTS][4], Splitter& splitter) {
#pragma unroll
        for (int e = 0; e < SLOTS * 4; e++) splitter.split(panel[e / 4][e % 4], high[e / 4][e % 4], low[e / 4][e % 4]);
    }
};

// Slots i and i + 1 of A times one slot of B, over both halves of a panel: an mma is 8 deep.
__device__ __forceinline__ void add_product(float (&part)[4], const uint32_t (&a)[TM][4], int i,
                                            const uint32_t (&b)[4]) {
#pragma unroll
    for (int k = 0; k < 4; k += 2) mma_tf32(part, {a[i][k], a[i + 1][k], a[i][k + 1], a[i + 1][k + 1]}, b[k], b[k + 1]);
}

// A lane's rows are the slots of its own g. Its columns are those of g = 2t and 2t + 1, a run of each in turn.
__device__ __forceinline__ int group_of(int t, int j) { return 2 * t + j / RUN % 2; }
__device__ constexpr int slot_of(int j) { return j / RUN / 2 * RUN + j % RUN; }

__device__ __forceinline__ void multiply(float (&sums)[TM][TN], const Halves<TM>& a, const Halves<TN / 2>& b) {
#pragma unroll
    for (int i = 0; i < TM; i += 2)
#pragma unroll
        for (int slot = 0; slot < TN / 2; slot++) {
            float part[4] = {};  // tensor cores truncate, so the small terms go first, and the sum is kept short
            add_product(part, a.low, i, b.high[slot]);
            add_product(part, a.high, i, b.low[slot]);
            add_product(part, a.high, i, b.high[slot]);
#pragma unroll
            for (int e = 0; e < 4; e++) sums[i + e / 2][(slot / RUN * 2 + e % 2) * RUN + slot % RUN] += part[e];
        }
}

// Computes a warp's sums again in plain FP32. Each lane fetches its factors from the lanes whose panels hold them.
__device__ __forceinline__ void multiply_plainly(float (&sums)[TM][TN], const Strided& a, const Strided& b,
                                                 Place corner, Turns<STEP, SHARES> turns) {
    const int g = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
    ReaderA a_reader(a, corner.row, turns.first);
    ReaderB b_reader(b, corner.col, turns.first);
#pragma unroll
    for (int e = 0; e < TM * TN; e++) sums[e / TN][e % TN] = 0;
#pragma unroll 1
    for (int k_left = a.cols - turns.first; k_left > 0; k_left -= turns.step) {
        ReaderA::Panel a_panel[1];
        ReaderB::Panel b_panel[1];
        a_reader.read(a_panel, k_left, turns.step), b_reader.read(b_panel, k_left, turns.step);
#pragma unroll 1
        for (int holder = 0; holder < 4; holder++)
#pragma unroll
            for (int k = 0; k < 4; k++) {
                float of_a[TM];
#pragma unroll
                for (int i = 0; i < TM; i++) of_a[i] = __shfl_sync(~0u, a_panel[0][i][k], 4 * g + holder);
#pragma unroll
                for (int j = 0; j < TN; j++) {
                    const float of_b = __shfl_sync(~0u, b_panel[0][slot_of(j)][k], 4 * group_of(t, j) + holder);
#pragma unroll
                    for (int i = 0; i < TM; i++) sums[i][j] += of_a[i] * of_b;
                }
            }
    }
}

// Where an element of a block's part lies among one share's sums. The XOR keeps two lanes' rows in different banks.
__device__ __forceinline__ int staged(unsigned row, unsigned col) {
    return row * BN + (col ^ row / ReaderA::RUN % 2 * 4);
}

// Adds up the shares in a fixed order, and stores this block's rows. Lanes take neighbouring elements, so the stores
// coalesce however C is aligned.
__device__ __forceinline__ void add_up(const float* shares, const Epilogue& c, Place corner) {
    constexpr int COUNT = ceil_div(OWN, THREADS), AT_ONCE = COUNT < 8 ? COUNT : 8;
#pragma unroll 1
    for (unsigned first = threadIdx.x; first < OWN; first += AT_ONCE * THREADS) {
        float totals[AT_ONCE] = {};
#pragma unroll
        for (int e = 0; e < AT_ONCE * SHARES; e++) {
            const unsigned element = first + e % AT_ONCE * THREADS;
            totals[e % AT_ONCE] += shares[e / AT_ONCE * OWN + staged(element / BN, element % BN)];
        }
        put_each<AT_ONCE>(c, [&](int i) {
            const unsigned element = first + i * THREADS;
            return Element{{corner.row + int(element / BN), corner.col + int(element % BN)}, totals[i]};
        });
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS) CLUSTER_DIMS direct(Product product) {
    const Place corner = product.select_tile<BM, BN, CLUSTER>();
    const Strided a = product.a, b = product.b;
    const int rank = cluster_rank(), share = rank * WARPS + threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const Turns<STEP, SHARES> turns(share);

    ReaderA a_reader(a, corner.row, turns.first);
    ReaderB b_reader(b, corner.col, turns.first);
    ReaderA::Panel a_panel[1];
    ReaderB::Panel b_panel[1];
    const auto read = [&](int k_left) {
        if (k_left > 0) a_reader.read(a_panel, k_left, turns.step), b_reader.read(b_panel, k_left, turns.step);
    };
    if constexpr (CLUSTER > 1) sync_cluster();  // every block has started
    wait_for_earlier_kernels();
    read(a.cols - turns.first);

    float sums[TM][TN] = {};
    Splitter splitter;
#pragma unroll 1
    for (int k_left = a.cols - turns.first; k_left > 0; k_left -= turns.step) {
        const Halves<TM> a_halves(a_panel[0], splitter);
        const Halves<TN / 2> b_halves(b_panel[0], splitter);
        pin(splitter.largest);
        read(k_left - turns.step);
        multiply(sums, a_halves, b_halves);
    }
    if (!splitter.lower(sums)) multiply_plainly(sums, a, b, corner, turns);

    extern __shared__ __align__(16) float shares[];
#pragma unroll
    for (int e = 0; e < TM * TN; e += 4) {
        const int j = e % TN;  // four neighbours in j are neighbours in C
        const Place place = {ReaderA::line(lane / 4, e / TN), ReaderB::line(group_of(lane % 4, j), slot_of(j))};
        const float* four = &sums[e / TN][e % TN];
        float* to = shares + share * OWN + staged(unsigned(place.row) % OWN_ROWS, place.col);
        if constexpr (CLUSTER > 1)
            store_in_cluster(to, unsigned(place.row) / OWN_ROWS, {four[0], four[1], four[2], four[3]});
        else
            quad_at(to) = {four[0], four[1], four[2], four[3]};
    }
    sync_blocks();
    add_up(shares, product.c, {corner.row + rank * OWN_ROWS, corner.col});
}

LAUNCH(direct, Launch().block(THREADS).tile(BM, BN).shared(sizeof(float) * OWN * SHARES).cluster(CLUSTER));
