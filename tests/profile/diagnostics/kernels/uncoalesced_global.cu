// A warp's lanes take 32 rows of A. MENDED gives them 32 columns of B.
#include "matrix.cuh"

constexpr int TILE = 32;

extern "C" __global__ void matMult(const float* A, const float* B, float* C, float alpha, float beta, int M, int N,
                                   int K) {
    const Place corner = block_corner<TILE, TILE>(N);
    const int row = corner.row + (MENDED ? threadIdx.y : threadIdx.x);
    const int col = corner.col + (MENDED ? threadIdx.x : threadIdx.y);
    if (row >= M || col >= N) return;
    float sum = 0;
    for (int k = 0; k < K; k++) {
        const float a = A[row * K + k];  // here
        sum += a * B[k * N + col];
    }
    Output{C, M, N, alpha, beta}.put(row, col, sum);
}

LAUNCH(matMult, Launch().block(TILE, TILE).tile(TILE, TILE));
