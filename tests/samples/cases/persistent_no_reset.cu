// ladder: flags --block 16,16 --grid 132
#include <cuda_fp16.h>
#define T 16
__global__ void sgemm(int M, int N, int K, float alpha, const float* A, const float* B, float beta, float* C) {
  __shared__ float As[T][T], Bs[T][T];
  const int tx = threadIdx.x, ty = threadIdx.y;
  float sum = 0;  // not reset for the next tile
  const int nn=(N+T-1)/T, nt=nn*((M+T-1)/T);
  for (int t = blockIdx.x; t < nt; t += gridDim.x) {
  const long long row = t/nn*T + ty, col = t%nn*T + tx;
  for (int k0 = 0; k0 < K; k0 += T) {
    As[ty][tx] = row < M && k0+tx < K ? A[row*K + k0+tx] : 0;
    Bs[ty][tx] = k0+ty < K && col < N ? B[(long long)(k0+ty)*N + col] : 0;
    __syncthreads();
    for (int k = 0; k < T; k++) sum += As[ty][k]*Bs[k][tx];
    __syncthreads(); //2
  }
  if (row < M && col < N) { float* c = &C[row*N+col]; *c = beta == 0 ? alpha*sum : alpha*sum + beta * *c; }}
}
