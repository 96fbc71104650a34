// A loop that is not unrolled indexes the sums, so they cannot be registers. MENDED unrolls it.
#include "matrix.cuh"

constexpr int ROWS = 16, THREADS = 128, UNROLL = MENDED ? ROWS : 1;

extern "C" __global__ void matMult(const float* A, const float* B, float* C, float alpha, float beta, int M, int N,
                                   int K) {
    const Input a{A, M, K}, b{B, K, N};
    const Place corner = block_corner<ROWS, THREADS>(N);
    const int col = corner.col + threadIdx.x;
    float sums[ROWS] = {};
    for (int k = 0; k < K; k++) {
        const float b_value = b.at(k, col);
#pragma unroll UNROLL
        for (int i = 0; i < ROWS; i++) sums[i] += a.at(corner.row + i, k) * b_value;  // here
    }
#pragma unroll
    for (int i = 0; i < ROWS; i++) Output{C, M, N, alpha, beta}.put(corner.row + i, col, sums[i]);
}

LAUNCH(matMult, Launch().block(THREADS).tile(ROWS, THREADS));
