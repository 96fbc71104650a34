// The tiled kernel of every textbook, with no LAUNCH line: --block TILE,TILE --tile TILE,TILE --row-axis x
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#define TILE 16

__global__ void sgemm(int M, int N, int K, float alpha, const float* A, const float* B, float beta, float* C) {
    __shared__ float As[TILE][TILE];
    __shared__ float Bs[TILE][TILE];
    const int tx = threadIdx.x, ty = threadIdx.y;
    const long long row = blockIdx.x * TILE + ty;
    const long long col = blockIdx.y * TILE + tx;
    float sum = 0;
    for (long long k0 = 0; k0 < K; k0 += TILE) {
        As[ty][tx] = row < M && k0 + tx < K ? A[row * K + k0 + tx] : 0;
        Bs[ty][tx] = k0 + ty < K && col < N ? B[(k0 + ty) * N + col] : 0;
        __syncthreads();  // filled
        for (int k = 0; k < TILE; k++) sum += As[ty][k] * Bs[k][tx];
        __syncthreads();  // used
    }
    if (row < M && col < N) {
        float* c = &C[row * N + col];
        *c = beta == 0 ? alpha * sum : alpha * sum + beta * *c;
    }
}
