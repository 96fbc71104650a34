// Each thread computes a column of TM elements, held in registers.
//
// `shared_mem` read shared memory twice for every multiply-add, and waited on those reads. Here one element of B
// is read once and multiplied by TM elements of A.
//
// ladder: place 4
// ladder: tune BM 32 64 128
// ladder: tune BN 32 64
// ladder: tune BK 8 16 32
// ladder: tune TM 4 8 16
#include "../include/matrix.cuh"

#ifndef BM
#define BM 64  // rows of C per block
#endif
#ifndef BN
#define BN 64  // columns of C per block
#endif
#ifndef BK
#define BK 16  // depth of one step along K
#endif
#ifndef TM
#define TM 16  // rows of C per thread
#endif

constexpr int THREADS = BM / TM * BN;
static_assert(BM % TM == 0, "threads must cover the tile");
static_assert(BM * BK % THREADS == 0 && BK * BN % THREADS == 0, "the threads must share the loads evenly");

extern "C" __global__ void __launch_bounds__(THREADS)
    matMult(const float* A, const float* B, float* C, float alpha, float beta, int M, int N, int K) {
    const Input a{A, M, K}, b{B, K, N};
    const Output c{C, M, N, alpha, beta};
    if (alpha == 0) K = 0;  // A and B must not be read

    __shared__ float a_tile[BM][BK];
    __shared__ float b_tile[BK][BN];
    const Place corner = block_corner<BM, BN>(N);
    const int row_in_tile = threadIdx.x / BN * TM, col_in_tile = threadIdx.x % BN;

    float sums[TM] = {};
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
            const float b_value = b_tile[k][col_in_tile];
#pragma unroll
            for (int i = 0; i < TM; i++) sums[i] += a_tile[row_in_tile + i][k] * b_value;
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < TM; i++) c.put(corner.row + row_in_tile + i, corner.col + col_in_tile, sums[i]);
}

LAUNCH(matMult, Launch().block(THREADS).tile(BM, BN));
