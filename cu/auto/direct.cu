// A one-pass product for skinny and small shapes, where an operand is used too few times to be worth packing.
//
// Each warp reads its operands straight into registers and splits them there into a high and a low TF32, which have
// FP32's range and so need no scale. The warps of a block may share K instead of C, which fills the card even when C
// is small; they add up their sums through shared memory, in a fixed order.
//
// ladder: needs sm_80
#include <float.h>

#include "../include/patch.cuh"
#include "../include/ptx/mma.cuh"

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
#define A_IS_ALONG_K 1  // the layout; see patch.cuh
#endif
#ifndef B_IS_ALONG_K
#define B_IS_ALONG_K 0
#endif

constexpr int BM = WM * WARPS_M, BN = WN * WARPS_N, TILE_WARPS = WARPS_M * WARPS_N;
constexpr int THREADS = TILE_WARPS * WARPS_K * WARP, STEP = 16;
constexpr int TM = WM / 8, TN = WN / 4;      // a lane's sums
constexpr float SMALLEST_SPLIT = 0x1p-100f;  // under this, a low half may be subnormal and lose bits

// A warp's LINES lines by one step of K. Lane (g, t) of ptx/mma.cuh holds k = 4t to 4t + 3 of a few lines, its "slots".
// An mma does not care which line or which k is where, as long as A, B and C agree.
template <int LINES, bool ALONG_K>
struct Panel {
    static constexpr int SLOTS = LINES / 8, RUN = SLOTS < 4 ? SLOTS : 4;
    Patch<RUN> patches[SLOTS / RUN];

    __device__ static int line(int g, int slot) { return (slot / RUN * 8 + g) * RUN + slot % RUN; }
    __device__ float at(int slot, int k) const { return patches[slot / RUN].values[slot % RUN][k]; }

    __device__ __forceinline__ void load(const Strided& operand, int first_line, int k0) {
        const int lane = threadIdx.x % WARP;
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot += RUN)
            patches[slot / RUN].template load<ALONG_K>(operand, first_line + line(lane / 4, slot), k0 + lane % 4 * 4);
    }
};

using PanelA = Panel<WM, A_IS_ALONG_K>;
using PanelB = Panel<WN, B_IS_ALONG_K>;

// The row of a lane's sums[i][j] is slot i of its own g. Its columns come in runs that take turns between g = 2t and 2t
// + 1.
__device__ constexpr int sum_column(int slot, int odd) {
    return (slot / PanelB::RUN * 2 + odd) * PanelB::RUN + slot % PanelB::RUN;
}

__device__ __forceinline__ Place place_of_sum(int lane, int i, int j) {
    constexpr int RUN = PanelB::RUN;
    return {PanelA::line(lane / 4, i), PanelB::line(lane % 4 * 2 + j / RUN % 2, j / RUN / 2 * RUN + j % RUN)};
}

// Veltkamp's split: adding 2^13 times the value rounds it to 11 bits. Past 2^114 that overflows, and gives NaN.
__device__ __forceinline__ void split(float value, uint32_t& high, uint32_t& low, uint32_t& smallest) {
    const float rounded = fmaf(value, -0x1p13f, fmaf(value, 0x1p13f, value));
    high = __float_as_uint(rounded), low = __float_as_uint(value - rounded);
    smallest = min(smallest, nonzero_rank(value));
}

__device__ __forceinline__ void multiply_panels(float (&sums)[TM][TN], const PanelA& a, const PanelB& b,
                                                uint32_t& smallest) {
    uint32_t b_high[PanelB::SLOTS][4], b_low[PanelB::SLOTS][4];
#pragma unroll
    for (int e = 0; e < PanelB::SLOTS * 4; e++)
        split(b.at(e / 4, e % 4), b_high[e / 4][e % 4], b_low[e / 4][e % 4], smallest);
#pragma unroll
    for (int i = 0; i < TM; i += 2) {
        uint32_t a_high[2][4], a_low[2][4];  // an mma is 8 deep, so there are two
#pragma unroll
        for (int e = 0; e < 8; e++) split(a.at(i + e % 2, e / 2), a_high[e / 4][e % 4], a_low[e / 4][e % 4], smallest);
#pragma unroll
        for (int slot = 0; slot < PanelB::SLOTS; slot++) {
            float part[4] = {};  // tensor cores truncate, so the small terms go first, and their sum is kept short
#pragma unroll
            for (int k = 0; k < 4; k += 2) {
                mma_tf32(part, a_low[k / 2], b_high[slot][k], b_high[slot][k + 1]);
                mma_tf32(part, a_high[k / 2], b_low[slot][k], b_low[slot][k + 1]);
            }
#pragma unroll
            for (int k = 0; k < 4; k += 2) mma_tf32(part, a_high[k / 2], b_high[slot][k], b_high[slot][k + 1]);
#pragma unroll
            for (int e = 0; e < 4; e++) sums[i + e / 2][sum_column(slot, e % 2)] += part[e];
        }
    }
}

// The same sums in plain FP32, for a warp that met a value the split cannot hold.
__device__ __forceinline__ void multiply_plainly(float (&sums)[TM][TN], const Strided& a, const Strided& b,
                                                 Place corner, int first_k, int k_step) {
#pragma unroll
    for (int e = 0; e < TM * TN; e++) sums[e / TN][e % TN] = 0;
    for (int k0 = first_k; k0 < a.cols; k0 += k_step)
#pragma unroll 1
        for (int k = k0; k < k0 + STEP; k++)
#pragma unroll
            for (int e = 0; e < TM * TN; e++) {
                const Place place = place_of_sum(threadIdx.x % WARP, e / TN, e % TN);
                sums[e / TN][e % TN] += a.at(corner.row + place.row, k) * b.at(corner.col + place.col, k);
            }
}

// `a` holds the rows of A and `b` the columns of B. With gridDim.y > 1, each slice of K writes a C of its own.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS) direct(Strided a, Strided b, Output c) {
    if (c.alpha == 0) a.cols = 0;  // A and B must not be read
    c.data += (size_t)blockIdx.y * c.rows * c.cols;
    const Place tile = block_corner<BM, BN>(c.cols);
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, share = warp / TILE_WARPS;
    const Place corner = {tile.row + warp % TILE_WARPS / WARPS_N * WM, tile.col + warp % WARPS_N * WN};

    // Warps and slices take the steps of K in turn, so that those in flight together are neighbours in memory.
    const int first_k = (blockIdx.y * WARPS_K + share) * STEP, k_step = gridDim.y * WARPS_K * STEP;
    float sums[TM][TN] = {};
    uint32_t smallest = ~0u;
    PanelA a_next;
    PanelB b_next;
    if (first_k < a.cols) a_next.load(a, corner.row, first_k), b_next.load(b, corner.col, first_k);
#pragma unroll 1
    for (int k0 = first_k; k0 < a.cols; k0 += k_step) {
        const PanelA a_now = a_next;
        const PanelB b_now = b_next;
        if (k0 + k_step < a.cols) a_next.load(a, corner.row, k0 + k_step), b_next.load(b, corner.col, k0 + k_step);
        multiply_panels(sums, a_now, b_now, smallest);
    }
    bool trusted = smallest >= nonzero_rank(SMALLEST_SPLIT);
#pragma unroll
    for (int e = 0; e < TM * TN; e++) trusted &= fabsf(sums[e / TN][e % TN]) <= FLT_MAX;
    if (!__all_sync(~0u, trusted)) multiply_plainly(sums, a, b, corner, first_k, k_step);

    // The warps that share a tile each add up some of its quads.
    constexpr int QUADS = TM * TN / 4;
    extern __shared__ float4 quads[];  // [warp][quad][lane]
#pragma unroll
    for (int q = 0; q < QUADS; q++) {
        const float* quad = &sums[4 * q / TN][4 * q % TN];
        quads[(warp * QUADS + q) * WARP + lane] = {quad[0], quad[1], quad[2], quad[3]};
    }
    __syncthreads();
    for (int q = share; q < QUADS; q += WARPS_K) {
        float total[4] = {};
#pragma unroll
        for (int other = 0; other < WARPS_K; other++) {
            const float4 quad = quads[((other * TILE_WARPS + warp % TILE_WARPS) * QUADS + q) * WARP + lane];
            total[0] += quad.x, total[1] += quad.y, total[2] += quad.z, total[3] += quad.w;
        }
        const Place place = place_of_sum(lane, 4 * q / TN, 4 * q % TN);
        c.put_quad(corner.row + place.row, corner.col + place.col, total);
    }
}

LAUNCH(direct, Launch().block(THREADS).tile(BM, BN).shared(sizeof(float) * BM * BN * WARPS_K));
