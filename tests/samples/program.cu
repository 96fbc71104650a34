// A whole program, as people write one: templates, a launcher, a main, a local header. 行列の積 / произведение матриц
#include <cuda_runtime.h>
#include <device_launch_parameters.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "tiles.h"
using namespace std;

#define CHECK(call) do { cudaError_t e = (call); if (e != cudaSuccess) { printf("failed: %s {\n", cudaGetErrorString(e)); exit(1); } } while (0)

struct Timer {
    cudaEvent_t start;
    Timer() { cudaEventCreate(&start); }
    ~Timer() { cudaEventDestroy(start); }
};

static int host_code_ran = system("touch host-code-ran");
static Timer timer;
float* A = nullptr;

__global__ void fill(float* data, float value) { asm volatile("st.global.f32 [%0], %1;" ::"l"(data), "f"(value)); }

namespace kernels {

__host__ __device__ inline float blend(float sum, float alpha, float beta, const float* old) {
    return beta == 0 ? alpha * sum : alpha * sum + beta * *old;
}

template <const int BM, const int BN, const int BK>
__global__ void __launch_bounds__(BM * BN)
    sgemm(size_t M, unsigned N, const int K, float alpha, const float* __restrict__ d_A, const float* __restrict__ d_B,
          float beta, float* d_C) {
    extern __shared__ float staged[];
    float *As = staged, *Bs = staged + BM * BK;
    const size_t row = (size_t)blockIdx.x * BM + threadIdx.y;
    const uint col = blockIdx.y * BN + threadIdx.x;
    float sum = 0;
    for (int k0 = 0; k0 < K; k0 += BK) {
        const int depth = min(BK, K - k0);
        for (int k = threadIdx.x; k < depth; k += BN) As[threadIdx.y * BK + k] = row < M ? d_A[row * K + k0 + k] : 0;
        for (int k = threadIdx.y; k < depth; k += BM) Bs[k * BN + threadIdx.x] = col < N ? d_B[size_t(k0 + k) * N + col] : 0;
        __syncthreads();
        for (int k = 0; k < depth; k++) sum += As[threadIdx.y * BK + k] * Bs[k * BN + threadIdx.x];
        __syncthreads();
    }
    if (row < M && col < N) d_C[row * N + col] = blend(sum, alpha, beta, &d_C[row * N + col]);
}

}  // namespace kernels

template <class T>
void launch(int m, int n, int k, const T* a, const T* b, T* c, cudaStream_t stream = 0) {
    dim3 grid(CEIL_DIV(m, SIDE), CEIL_DIV(n, SIDE)), block(SIDE, SIDE);
    kernels::sgemm<SIDE, SIDE, 8><<<grid, block, 2 * SIDE * 8 * sizeof(float), stream>>>(m, n, k, 1, a, b, 0, c);
}

int main() {
    vector<float> host(64 * 64, 1.0f);
    CHECK(cudaMalloc(&A, 3 * host.size() * sizeof(float)));
    fill<<<1, 1>>>(A, 1);
    launch(64, 64, 64, A, A + host.size(), A + 2 * host.size());
    CHECK(cudaDeviceSynchronize());
}
