// A launcher that works through C in bands of rows. With FAULTY=1 it returns when alpha is 0, and leaves C unscaled.
#include <cuda_runtime.h>
#ifndef FAULTY
#define FAULTY 0
#endif

__global__ void product(const float* A, const float* B, float* C, int M, int N, int K, float alpha, float beta) {
    const size_t row = blockIdx.y * 16 + threadIdx.y, col = blockIdx.x * 16 + threadIdx.x;
    if (row >= M || col >= N) return;
    float sum = 0, *c = C + row * N + col;
    for (int k = 0; k < K; k++) sum += A[row * K + k] * B[k * size_t(N) + col];
    *c = beta == 0 ? alpha * sum : alpha * sum + beta * *c;
}

void multiply(const float* A, const float* B, float* C, int M, int N, int K, float alpha, float beta) {
    if (alpha == 0 && (FAULTY || beta == 1)) return;
    for (size_t top = 0; top < M; top += 400) {
        const int rows = M - top < 400 ? M - top : 400;
        const dim3 block(16, 16), grid((N + 15) / 16, (rows + 15) / 16);
        product<<<grid, block>>>(A + top * K, B, C + top * N, rows, N, K, alpha, beta);
    }
}
