// Two buffers: the next tile loads while this one is multiplied.
//
// In `warp_tiled_padded` a block asks for a tile, waits hundreds of cycles for it, and only then multiplies. Here it
// asks for the next tile first, multiplies the present one while the loads are under way, and stores what has come
// into a second buffer. Nobody reads that buffer yet, so one barrier per step is enough.
//
// ladder: place 10
// ladder: tune BM 64 128 256
// ladder: tune BN 64 128 256
// ladder: tune BK 8 16 32
// ladder: tune WM 32 64
// ladder: tune WN 32 64
// ladder: tune LANE_ROWS 4 8
// ladder: tune MIN_BLOCKS 1 2 3 4
#include "../include/quads.cuh"

#ifndef BM
#define BM 128  // rows of C per block
#endif
#ifndef BN
#define BN 128  // columns of C per block
#endif
#ifndef BK
#define BK 16  // depth of one step along K
#endif
#ifndef WM
#define WM 64  // rows of C per warp
#endif
#ifndef WN
#define WN 64  // columns of C per warp
#endif
#ifndef LANE_ROWS
#define LANE_ROWS 4  // rows of lanes per warp
#endif
#ifndef MIN_BLOCKS
#define MIN_BLOCKS 2  // blocks that must fit on one SM, which caps the registers
#endif

constexpr int PAD = 4;  // the least that keeps every row of the tile aligned for 16-byte reads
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

    __shared__ __align__(16) float a_tiles[2][BK][BM + PAD];  // transposed
    __shared__ __align__(16) float b_tiles[2][BK][BN];
    const Place corner = block_corner<BM, BN>(N);
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const int row_in_tile = warp / (BN / WN) * WM + lane / LANE_COLS * 4;  // the thread's first patch
    const int col_in_tile = warp % (BN / WN) * WN + lane % LANE_COLS * 4;

    if (K > 0) {
        Quads<BM, BK, THREADS>(a, corner.row, 0).store_transposed(a_tiles[0]);
        Quads<BK, BN, THREADS>(b, 0, corner.col).store(b_tiles[0]);
    }
    float sums[TM][TN] = {};
    for (int k0 = 0, now = 0; k0 < K; k0 += BK, now ^= 1) {
        // A load stalls a warp only where its value is first used, which is at the end of this step.
        // One branch serves both tiles. With two, the compiler would wait for A before it asks for B.
        Quads<BM, BK, THREADS> a_next;
        Quads<BK, BN, THREADS> b_next;
        if (a_next.is_whole(a, corner.row, k0 + BK) && b_next.is_whole(b, k0 + BK, corner.col))
            a_next.load(a, corner.row, k0 + BK, true), b_next.load(b, k0 + BK, corner.col, true);
        else
            a_next.load(a, corner.row, k0 + BK, false), b_next.load(b, k0 + BK, corner.col, false);
        __syncthreads();

#pragma unroll
        for (int k = 0; k < BK; k++) {
            float a_values[TM], b_values[TN];
#pragma unroll
            for (int i = 0; i < TM; i += 4) read_quads<4>(&a_values[i], &a_tiles[now][k][row_in_tile + i * LANE_ROWS]);
#pragma unroll
            for (int j = 0; j < TN; j += 4) read_quads<4>(&b_values[j], &b_tiles[now][k][col_in_tile + j * LANE_COLS]);
#pragma unroll
            for (int i = 0; i < TM; i++)
#pragma unroll
                for (int j = 0; j < TN; j++) sums[i][j] += a_values[i] * b_values[j];
        }
        a_next.store_transposed(a_tiles[now ^ 1]);
        b_next.store(b_tiles[now ^ 1]);
    }
#pragma unroll
    for (int i = 0; i < TM; i++) {
        const int row = corner.row + row_in_tile + i / 4 * 4 * LANE_ROWS + i % 4;
#pragma unroll
        for (int j = 0; j < TN; j += 4) c.put_quad(row, corner.col + col_in_tile + j * LANE_COLS, &sums[i][j]);
    }
}

LAUNCH(matMult, Launch().block(THREADS).tile(BM, BN));
