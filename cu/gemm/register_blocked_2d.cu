// Each thread computes a TM x TN patch as a sum of outer products.
//
// `register_blocked` still read shared memory about once for every multiply-add. A patch needs TM + TN reads for
// TM * TN multiply-adds: one read per four, at 8 x 8.
//
// ladder: place 5
// ladder: tune BM 64 128
// ladder: tune BN 64 128
// ladder: tune BK 8 16 32
// ladder: tune TM 4 8
// ladder: tune TN 4 8
#include "../include/matrix.cuh"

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

constexpr int THREADS = (BM / TM) * (BN / TN);
static_assert(BM % TM == 0 && BN % TN == 0, "threads must cover the tile");
static_assert(BM * BK % THREADS == 0 && BK * BN % THREADS == 0, "the threads must share the loads evenly");

extern "C" __global__ void __launch_bounds__(THREADS)
    matMult(const float* A, const float* B, float* C, float alpha, float beta, int M, int N, int K) {
    const Input a{A, M, K}, b{B, K, N};
    const Output c{C, M, N, alpha, beta};
    if (alpha == 0) K = 0;  // A and B must not be read

    __shared__ float a_tile[BM][BK];
    __shared__ float b_tile[BK][BN];
    const Place corner = block_corner<BM, BN>(N);
    const int row_in_tile = threadIdx.x / (BN / TN) * TM, col_in_tile = threadIdx.x % (BN / TN) * TN;

    float sums[TM][TN] = {};
    for (int k0 = 0; k0 < K; k0 += BK) {
#pragma unroll
        for (int first = 0; first < BM * BK; first += THREADS) {
            const int row = (first + threadIdx.x) / BK, k = (first + threadIdx.x) % BK;
            a_tile[row][k] = a.at(corner.row + row, k0 + k);
        }
#pragma unroll
        for (int first = 0; first < BK * BN; first += THREADS) {
            const int k = (first + threadIdx.x) / BN, col = (first + threadIdx.x) % BN;
            b_tile[k][col] = b.at(k0 + k, corner.col + col);
        }
        __syncthreads();

#pragma unroll
        for (int k = 0; k < BK; k++) {
            float a_values[TM], b_values[TN];
#pragma unroll
            for (int i = 0; i < TM; i++) a_values[i] = a_tile[row_in_tile + i][k];
#pragma unroll
            for (int j = 0; j < TN; j++) b_values[j] = b_tile[k][col_in_tile + j];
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
        for (int j = 0; j < TN; j++) c.put(corner.row + row_in_tile + i, corner.col + col_in_tile + j, sums[i][j]);
}

LAUNCH(matMult, Launch().block(THREADS).tile(BM, BN));
