// One thread computes one element of C, straight from global memory.
//
// The 32 threads of a warp differ in threadIdx.x, which here picks the row. So each load from A touches 32 rows,
// and fetches 32 sectors of 32 bytes to use 4 bytes of each.
//
// ladder: place 1
#include "../include/matrix.cuh"

constexpr int TILE = 32;

constexpr int THREADS = TILE * TILE;

extern "C" __global__ void __launch_bounds__(THREADS)
    matMult(const float* A, const float* B, float* C, float alpha, float beta, int M, int N, int K) {
    const Input a{A, M, K}, b{B, K, N};
    const Output c{C, M, N, alpha, beta};
    if (alpha == 0) K = 0;  // A and B must not be read

    const Place corner = block_corner<TILE, TILE>(N);
    const int row = corner.row + threadIdx.x;
    const int col = corner.col + threadIdx.y;
    if (row >= M || col >= N) return;

    float sum = 0;
    for (int k = 0; k < K; k++) sum += *a.address(row, k) * *b.address(k, col);
    c.put(row, col, sum);
}

LAUNCH(matMult, Launch().block(TILE, TILE).tile(TILE, TILE));
