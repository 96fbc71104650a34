// A one-pass product for skinny and small shapes, where an operand is used too few times to be worth packing.
//
// Each warp reads its operands straight into registers and splits them there into a high and a low TF32.
// The warps of a block may share K instead of C, which fills the card even when C
// is small; they add up their sums through shared memory, in a fixed order.
//
// ladder: needs sm_80
#include "../include/ptx/mma.cuh"
#include "in_registers.cuh"
#include "panel.cuh"

#ifndef WM
#define WM 32  // rows of C a warp: 16, 32 or 64
#endif
#ifndef WN
#define WN 32  // columns of C a warp: 16, 32 or 64
#endif
#ifndef WARPS_M
#define WARPS_M 1  // how a block's warps are laid out
#endif
#ifndef WARPS_N
#define WARPS_N 1
#endif
#ifndef WARPS_K
#define WARPS_K 8
#endif
#ifndef MIN_BLOCKS
#define MIN_BLOCKS 1
#endif
#ifndef A_IS_ALONG_K
#define A_IS_ALONG_K 1  // the layout; see panel.cuh
#endif
#ifndef B_IS_ALONG_K
#define B_IS_ALONG_K 0
#endif

constexpr int BM = WM * WARPS_M, BN = WN * WARPS_N, TILE_WARPS = WARPS_M * WARPS_N,
              THREADS = TILE_WARPS * WARPS_K * WARP;

using ReaderA = PanelReader<WM, A_IS_ALONG_K>;
using ReaderB = PanelReader<WN, B_IS_ALONG_K>;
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

// `a` holds the rows of A and `b` the columns of B.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS) direct(Strided a, Strided b, Output c) {
    if (c.alpha == 0) a.cols = 0;  // A and B must not be read
    const Place tile = block_corner<BM, BN>(c.cols);
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const Place corner = {tile.row + warp % TILE_WARPS / WARPS_N * WM, tile.col + warp % WARPS_N * WN};
    const Turns<STEP, WARPS_K> turns(warp / TILE_WARPS);

    ReaderA a_reader(a, corner.row, turns.first);
    ReaderB b_reader(b, corner.col, turns.first);
    ReaderA::Panel a_panel[1];
    ReaderB::Panel b_panel[1];
    const auto read = [&](int k_left) {
        if (k_left > 0) a_reader.read(a_panel, k_left, turns.step), b_reader.read(b_panel, k_left, turns.step);
    };
    read(a.cols - turns.first);

    float sums[TM][TN] = {};
    Splitter splitter;
#pragma unroll 1
    for (int k_left = a.cols - turns.first; k_left > 0; k_left -= turns.step) {
        const Halves<TM> a_halves(a_panel[0], splitter);
        const Halves<TN / 2> b_halves(b_panel[0], splitter);
        pin(splitter.smallest);
        read(k_left - turns.step);
        multiply(sums, a_halves, b_halves);
    }
    extern __shared__ float4 quads[];
    finish_block<TILE_WARPS>(sums, splitter, turns, a, b, c, quads, [&](int i, int j) {
        const int col = ReaderB::line(lane % 4 * 2 + j / RUN % 2, j / RUN / 2 * RUN + j % RUN);
        return Place{corner.row + ReaderA::line(lane / 4, i), corner.col + col};
    });
}

LAUNCH(direct, Launch().block(THREADS).tile(BM, BN).shared(sizeof(float) * BM * BN * WARPS_K));
