// mma.sync and ldmatrix: the instructions under WMMA, whose fragments have a known layout.
//
// `half_wmma` cannot know which lane holds which sum, so every sum goes through shared memory on its way to C. Here a
// lane stores its own. ldmatrix fills four 8 x 8 matrices of a fragment in one instruction, and with `.trans` it turns
// the rows of B into the columns that mma.sync takes.
//
// ladder: place 2
// ladder: needs sm_80
// ladder: types float16 bfloat16
// ladder: uses tensor cores
// ladder: ceiling half_mma
// ladder: tune BK 32 64
// ladder: tune WN 32 64
#include "../include/ptx/half_products.cuh"

#ifndef BK
#define BK 64  // depth of one step along K
#endif
#ifndef WN
#define WN 64  // columns of C per warp
#endif

constexpr int BM = 128, BN = 128, WM = 64, THREADS = (BM / WM) * (BN / WN) * WARP;
constexpr int PAD = CHUNK;  // so that the eight rows of a matrix start in different banks

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    matMult(const Half* A, const Half* B, Half* C, float alpha, float beta, int M, int N, int K) {
    const HalfInput a{A, M, K}, b{B, K, N};
    const HalfOutput c{C, M, N, alpha, beta};
    if (alpha == 0) K = 0;  // A and B must not be read

    __shared__ __align__(16) Half a_tile[BM][BK + PAD], b_tile[BK][BN + PAD];
    const Place corner = block_corner<BM, BN>(N);
    const int warp = threadIdx.x / WARP, row_in_tile = warp / (BN / WN) * WM, col_in_tile = warp % (BN / WN) * WN;

    // In a 16 x 16 square, lanes 0 to 15 name the rows of its left half, and lanes 16 to 31 those of its right half.
    const int lane = threadIdx.x % WARP, lane_row = lane % 16, lane_col = lane / 16 * CHUNK;

    float sums[WM / 16][WN / 8][4] = {};
    for (int k0 = 0; k0 < K; k0 += BK) {
        copy_tiles<BK, BN, THREADS>(a_tile, b_tile, a, b, corner, k0);
        __syncthreads();
#pragma unroll
        for (int k = 0; k < BK; k += 16) {
            uint32_t of_a[WM / 16][4], of_b[WN / 16][4];  // a square of B serves two products of 8 columns
#pragma unroll
            for (int i = 0; i < WM / 16; i++)
                load_matrices(of_a[i], shared_address(&a_tile[row_in_tile + 16 * i + lane_row][k + lane_col]));
#pragma unroll
            for (int j = 0; j < WN / 16; j++)
                load_matrices_transposed(of_b[j],
                                         shared_address(&b_tile[k + lane_row][col_in_tile + 16 * j + lane_col]));
#pragma unroll
            for (int i = 0; i < WM / 16; i++)
#pragma unroll
                for (int j = 0; j < WN / 8; j++)
                    mma_half(sums[i][j], of_a[i], of_b[j / 2][j % 2 * 2], of_b[j / 2][j % 2 * 2 + 1]);
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < WM / 16; i++)
        c.put_tiles<WN / 8>({corner.row + row_in_tile + 16 * i, corner.col + col_in_tile}, sums[i][0]);
}

LAUNCH(matMult, Launch().block(THREADS).tile(BM, BN));
