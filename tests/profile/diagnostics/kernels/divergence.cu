// Odd lanes sum upwards and even lanes downwards, so each loop runs half empty. MENDED chooses by warp.
#include "matrix.cuh"

constexpr int ROWS = 8;

extern "C" __global__ void matMult(const float* A, const float* B, float* C, float alpha, float beta, int M, int N,
                                   int K) {
    const Place corner = block_corner<ROWS, WARP>(N);
    const int row = corner.row + threadIdx.y, col = corner.col + threadIdx.x;
    if (row >= M || col >= N) return;
    float sum = 0;
    if ((MENDED ? threadIdx.y : threadIdx.x) % 2) {
        for (int k = 0; k < K; k++) sum += A[row * K + k] * B[k * N + col];  // here
    } else {
        for (int k = K - 1; k >= 0; k--) sum += A[row * K + k] * B[k * N + col];  // here
    }
    Output{C, M, N, alpha, beta}.put(row, col, sum);
}

LAUNCH(matMult, Launch().block(WARP, ROWS).tile(ROWS, WARP));
