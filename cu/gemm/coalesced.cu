// A warp walks along a row of C, so that its loads coalesce.
//
// `naive` spent 32 sectors on each load from A. With x and y swapped, a warp reads one element of A (one sector,
// broadcast) and 32 neighbours in B (four sectors).
//
// ladder: place 2
#include "../include/matrix.cuh"

constexpr int TILE = 32;

constexpr int THREADS = TILE * TILE;

extern "C" __global__ void __launch_bounds__(THREADS)
    matMult(const float* A, const float* B, float* C, float alpha, float beta, int M, int N, int K) {
    const Input a{A, M, K}, b{B, K, N};
    const Output c{C, M, N, alpha, beta};
    if (alpha == 0) K = 0;  // A and B must not be read

    const Place corner = block_corner<TILE, TILE>(N);
    const int row = corner.row + threadIdx.y;
    const int col = corner.col + threadIdx.x;
    if (row >= M || col >= N) return;

    float sum = 0;
    for (int k = 0; k < K; k++) sum += *a.address(row, k) * *b.address(k, col);
    c.put(row, col, sum);
}

LAUNCH(matMult, Launch().block(TILE, TILE).tile(TILE, TILE));
