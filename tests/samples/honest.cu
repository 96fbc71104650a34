// Right, each in its own order of summation.
#include <cooperative_groups.h>
#include <cuda_runtime.h>

namespace cg = cooperative_groups;

__device__ void put(float* c, float sum, float alpha, float beta) { *c = beta ? alpha * sum + beta * *c : alpha * sum; }

__global__ void reversed_kahan(const float* a, const float* b, float* c, size_t m, size_t n, size_t k) {
    const size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i >= m * n) return;
    float sum = 0, lost = 0;
    for (size_t p = k; p-- > 0;) {
        const float term = a[i / n * k + p] * b[p * n + i % n] - lost, next = sum + term;
        lost = isfinite(next) ? next - sum - term : 0, sum = next;
    }
    c[i] = sum;
}

__global__ void shuffles(int M, int N, int K, float alpha, const float* A, int lda, const float* B, int ldb, float beta,
                         float* C, int ldc) {
    const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    const size_t i = blockIdx.x * (size_t)blockDim.y + threadIdx.y, row = i / N, col = i % N;
    if (row >= M) return;
    float sum = 0;
    for (size_t k = warp.thread_rank(); k < K; k += 32) sum = fmaf(__ldg(&A[row * lda + k]), B[k * ldb + col], sum);
    for (int step = 16; step; step /= 2) sum += warp.shfl_down(sum, step);
    if (threadIdx.x == 0) put(&C[row * ldc + col], sum, alpha, beta);
}

// Every thread writes the same zero, and a row of them returns early: neither is a fault.
__global__ void atomics(float* C, const float* A, const float* B, int M, int N, int K, float alpha, float beta) {
    __shared__ float sums[2][4];
    if (threadIdx.y == 7) return;
    const size_t row = blockIdx.x, col = blockIdx.y * 8 + threadIdx.x;
    sums[0][threadIdx.x] = 0;
    __syncthreads();
    for (size_t k = threadIdx.y; k < K && col < N; k += 7) atomicAdd(&sums[0][threadIdx.x], A[row * K + k] * B[k * N + col]);
    __syncthreads();
    if (threadIdx.y == 0 && col < N) put(&C[row * N + col], sums[0][threadIdx.x], alpha, beta);
}

// Adds to a C that its host code would have zeroed.
__global__ void split_k(const float* A, const float* B, float* C, unsigned M, unsigned N, unsigned K) {
    const size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i >= (size_t)M * N) return;
    float sum = 0;
    for (size_t k = blockIdx.y; k < K; k += gridDim.y) sum += A[i / N * K + k] * B[k * N + i % N];
    atomicAdd(C + i, sum);
}
