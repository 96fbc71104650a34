// Tensor cores through the WMMA API, on tiles in shared memory.
//
// On the CUDA cores a thread multiplies two numbers at a time. Here a warp multiplies two 16 x 16 matrices at a time:
// it loads them as fragments, which are spread over its lanes' registers in a way that the API keeps to itself. The
// tiling around that is `warp_tiled`'s. The elements have 16 bits, and the sums 32.
//
// ladder: place 1
// ladder: needs sm_75
// ladder: types float16 bfloat16
// ladder: uses tensor cores
// ladder: ceiling half_mma
// ladder: tune BK 32 64
// ladder: tune WN 32 64
#include <mma.h>

#include "../include/half.cuh"

#ifndef BK
#define BK 32  // depth of one step along K
#endif
#ifndef WN
#define WN 32  // columns of C per warp
#endif

namespace wmma = nvcuda::wmma;

constexpr int SIDE = 16;  // side of a fragment
constexpr int BM = 128, BN = 128, WM = 64, WARPS = (BM / WM) * (BN / WN), THREADS = WARPS * WARP;
constexpr int PAD = CHUNK;  // so that a fragment's rows start in different banks

using Sums = wmma::fragment<wmma::accumulator, SIDE, SIDE, SIDE, float>;

// Adds WM rows of the tile of A times WN columns of the tile of B, which start at `a` and `b`.
__device__ __forceinline__ void multiply(Sums (&sums)[WM / SIDE][WN / SIDE], const Half* a, const Half* b) {
#pragma unroll
    for (int k = 0; k < BK; k += SIDE) {
        wmma::fragment<wmma::matrix_a, SIDE, SIDE, SIDE, Half, wmma::row_major> of_a[WM / SIDE];
        wmma::fragment<wmma::matrix_b, SIDE, SIDE, SIDE, Half, wmma::row_major> of_b[WN / SIDE];
#pragma unroll
        for (int i = 0; i < WM / SIDE; i++) wmma::load_matrix_sync(of_a[i], a + i * SIDE * (BK + PAD) + k, BK + PAD);
#pragma unroll
        for (int j = 0; j < WN / SIDE; j++) wmma::load_matrix_sync(of_b[j], b + k * (BN + PAD) + j * SIDE, BN + PAD);
#pragma unroll
        for (int i = 0; i < WM / SIDE; i++)
#pragma unroll
            for (int j = 0; j < WN / SIDE; j++) wmma::mma_sync(sums[i][j], of_a[i], of_b[j], sums[i][j]);
    }
}

// A lane cannot know which sums it holds, so they go through shared memory to be scaled, rounded and stored.
__device__ __forceinline__ void store(const Sums& sums, const HalfOutput& c, Place corner, float* staging) {
    wmma::store_matrix_sync(staging, sums, SIDE, wmma::mem_row_major);
    __syncwarp();
    for (int e = threadIdx.x % WARP; e < SIDE * SIDE; e += WARP)
        c.put(corner.row + e / SIDE, corner.col + e % SIDE, staging[e]);
    __syncwarp();
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    matMult(const Half* A, const Half* B, Half* C, float alpha, float beta, int M, int N, int K) {
    const HalfInput a{A, M, K}, b{B, K, N};
    const HalfOutput c{C, M, N, alpha, beta};
    if (alpha == 0) K = 0;  // A and B must not be read

    __shared__ __align__(32) Half a_tile[BM][BK + PAD], b_tile[BK][BN + PAD];
    __shared__ __align__(32) float staging[WARPS][SIDE * SIDE];
    const Place corner = block_corner<BM, BN>(N);
    const int warp = threadIdx.x / WARP, row_in_tile = warp / (BN / WN) * WM, col_in_tile = warp % (BN / WN) * WN;

    Sums sums[WM / SIDE][WN / SIDE];
#pragma unroll
    for (auto& row : sums)
#pragma unroll
        for (Sums& fragment : row) wmma::fill_fragment(fragment, 0.0f);

    for (int k0 = 0; k0 < K; k0 += BK) {
        copy_tiles<BK, BN, THREADS>(a_tile, b_tile, a, b, corner, k0);
        __syncthreads();
        multiply(sums, &a_tile[row_in_tile][0], &b_tile[0][col_in_tile]);
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < WM / SIDE; i++)
#pragma unroll
        for (int j = 0; j < WN / SIDE; j++)
            store(sums[i][j], c, {corner.row + row_in_tile + i * SIDE, corner.col + col_in_tile + j * SIDE},
                  staging[warp]);
}

LAUNCH(matMult, Launch().block(THREADS).tile(BM, BN));
