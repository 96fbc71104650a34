// Each warp owns a compact tile, and its lanes read neighbouring quads.
//
// In `vectorized_padded` a warp is a thin strip of the tile, and its lanes read b_tile 32 bytes apart, which uses
// half the banks twice. Here a thread's sums are 4 x 4 patches, spread so that each read of a warp is one run of at
// most 128 bytes. The padding is left out, to show each idea alone.
//
// ladder: place 8
// ladder: tune BM 64 128 256
// ladder: tune BN 64 128 256
// ladder: tune BK 8 16 32
// ladder: tune WM 32 64
// ladder: tune WN 32 64
// ladder: tune LANE_ROWS 4 8
// ladder: tune MIN_BLOCKS 1 2 3 4
#include "../include/quads.cuh"

#ifndef BM
#define BM 64  // rows of C per block
#endif
#ifndef BN
#define BN 128  // columns of C per block
#endif
#ifndef BK
#define BK 16  // depth of one step along K
#endif
#ifndef WM
#define WM 32  // rows of C per warp
#endif
#ifndef WN
#define WN 64  // columns of C per warp
#endif
#ifndef LANE_ROWS
#define LANE_ROWS 4  // rows of lanes per warp
#endif
#ifndef MIN_BLOCKS
#define MIN_BLOCKS 4  // blocks that must fit on one SM, which caps the registers
#endif

constexpr int THREADS = (BM / WM) * (BN / WN) * WARP;
constexpr int LANE_COLS = WARP / LANE_ROWS;
constexpr int TM = WM / LANE_ROWS, TN = WN / LANE_COLS;  // a thread's sums: 4 x 4 patches, spread over the warp's tile
static_assert(BM % WM == 0 && BN % WN == 0, "warps must cover the tile");
static_assert(WM % (4 * LANE_ROWS) == 0 && WN % (4 * LANE_COLS) == 0, "patches must cover the warp's tile");

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    matMult(const float* A, const float* B, float* C, float alpha, float beta, int M, int N, int K) {
    const Input a{A, M, K}, b{B, K, N};
    const Output c{C, M, N, alpha, beta};
    if (alpha == 0) K = 0;  // A and B must not be read

    __shared__ __align__(16) float a_tile[BK][BM];  // transposed
    __shared__ __align__(16) float b_tile[BK][BN];
    const Place corner = block_corner<BM, BN>(N);
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const int row_in_tile = warp / (BN / WN) * WM + lane / LANE_COLS * 4;  // the thread's first patch
    const int col_in_tile = warp % (BN / WN) * WN + lane % LANE_COLS * 4;

    float sums[TM][TN] = {};
    for (int k0 = 0; k0 < K; k0 += BK) {
        const Quads<BM, BK, THREADS> a_quads(a, corner.row, k0);
        const Quads<BK, BN, THREADS> b_quads(b, k0, corner.col);
        a_quads.store_transposed(a_tile);
        b_quads.store(b_tile);
        __syncthreads();

#pragma unroll
        for (int k = 0; k < BK; k++) {
            float a_values[TM], b_values[TN];
#pragma unroll
            for (int i = 0; i < TM; i += 4) read_quads<4>(&a_values[i], &a_tile[k][row_in_tile + i * LANE_ROWS]);
#pragma unroll
            for (int j = 0; j < TN; j += 4) read_quads<4>(&b_values[j], &b_tile[k][col_in_tile + j * LANE_COLS]);
#pragma unroll
            for (int i = 0; i < TM; i++)
#pragma unroll
                for (int j = 0; j < TN; j++) sums[i][j] += a_values[i] * b_values[j];
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < TM; i++) {
        const int row = corner.row + row_in_tile + i / 4 * 4 * LANE_ROWS + i % 4;
#pragma unroll
        for (int j = 0; j < TN; j += 4) c.put_quad(row, corner.col + col_in_tile + j * LANE_COLS, &sums[i][j]);
    }
}

LAUNCH(matMult, Launch().block(THREADS).tile(BM, BN));
