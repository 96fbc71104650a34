// Padding spreads the transposing stores over more banks.
//
// In `vectorized` a row of a_tile is a multiple of 32 floats long, so a_tile[k][row] is in the same bank for
// every k, and the lanes that store one row of A wait for each other. With four more floats per row, lanes whose k
// differs by four are 16 banks apart.
//
// ladder: place 7
// ladder: tune BM 64 128
// ladder: tune BN 64 128
// ladder: tune BK 8 16 32
// ladder: tune TM 4 8
// ladder: tune TN 4 8
#include "../include/quads.cuh"

#ifndef BM
#define BM 128  // rows of C per block
#endif
#ifndef BN
#define BN 128  // columns of C per block
#endif
#ifndef BK
#define BK 32  // depth of one step along K
#endif
#ifndef TM
#define TM 8  // rows of C per thread
#endif
#ifndef TN
#define TN 8  // columns of C per thread
#endif

constexpr int PAD = 4;  // the least that keeps every row of the tile aligned for 16-byte reads
constexpr int THREADS = (BM / TM) * (BN / TN);
static_assert(BM % TM == 0 && BN % TN == 0, "threads must cover the tile");

extern "C" __global__ void __launch_bounds__(THREADS)
    matMult(const float* A, const float* B, float* C, float alpha, float beta, int M, int N, int K) {
    const Input a{A, M, K}, b{B, K, N};
    const Output c{C, M, N, alpha, beta};
    if (alpha == 0) K = 0;  // A and B must not be read

    __shared__ __align__(16) float a_tile[BK][BM + PAD];  // transposed
    __shared__ __align__(16) float b_tile[BK][BN];
    const Place corner = block_corner<BM, BN>(N);
    const int row_in_tile = threadIdx.x / (BN / TN) * TM, col_in_tile = threadIdx.x % (BN / TN) * TN;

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
            read_quads<TM>(a_values, &a_tile[k][row_in_tile]);
            read_quads<TN>(b_values, &b_tile[k][col_in_tile]);
#pragma unroll
            for (int i = 0; i < TM; i++)
#pragma unroll
                for (int j = 0; j < TN; j++) sums[i][j] += a_values[i] * b_values[j];
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < TM; i++)
#pragma unroll
        for (int j = 0; j < TN; j += 4)
            c.put_quad(corner.row + row_in_tile + i, corner.col + col_in_tile + j, &sums[i][j]);
}

LAUNCH(matMult, Launch().block(THREADS).tile(BM, BN));
