// Each block of two warps asks for 48 KB of shared memory, and uses 256 bytes. MENDED asks for what it uses.
#include "matrix.cuh"

constexpr int THREADS = 64;

extern "C" __global__ void matMult(const float* A, const float* B, float* C, float alpha, float beta, int M, int N,
                                   int K) {
    const Input a{A, M, K}, b{B, K, N};
    extern __shared__ float a_row[];
    const Place corner = block_corner<1, THREADS>(N);
    const int col = corner.col + threadIdx.x;
    float sum = 0;
    for (int k0 = 0; k0 < K; k0 += THREADS) {
        a_row[threadIdx.x] = a.at(corner.row, k0 + threadIdx.x);
        __syncthreads();
        for (int k = 0; k < THREADS; k++) sum += a_row[k] * b.at(k0 + k, col);
        __syncthreads();
    }
    Output{C, M, N, alpha, beta}.put(corner.row, col, sum);
}

LAUNCH(matMult, Launch().block(THREADS).tile(1, THREADS).shared(MENDED ? 4 * THREADS : 48 * 1024));
