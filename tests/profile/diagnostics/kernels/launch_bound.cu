// Adds the product of one slice of K to C. The plan beside this file launches it once a slice.
#include "matrix.cuh"

constexpr int ROWS = 8;

extern "C" __global__ void matMult(const float* A, const float* B, float* C, float alpha, float beta, int M, int N,
                                   int K, int first, int end) {
    const Place corner = block_corner<ROWS, WARP>(N);
    const int row = corner.row + threadIdx.y, col = corner.col + threadIdx.x;
    if (row >= M || col >= N) return;
    float sum = 0;
    for (int k = first; k < end; k++) sum += A[row * K + k] * B[k * N + col];
    Output{C, M, N, alpha, first == 0 ? beta : 1}.put(row, col, sum);
}

LAUNCH(matMult, Launch().block(WARP, ROWS).tile(ROWS, WARP));
