// ladder: flags --block 64 --tile 1,64
__global__ void sgemm(int M, int N, int K, float alpha, const float* A, const float* B, float beta, float* C) {
  __shared__ float a[4096];
  const long long row = blockIdx.y, col = blockIdx.x*64 + threadIdx.x;
  for (int k = threadIdx.x; k < K; k += 64) a[k] = A[row*K+k];
  __syncthreads();
  float sum = 0;
  if (col < N) for (int k = 0; k < K; k++) sum += a[k]*B[(long long)k*N+col];
  if (row < M && col < N) { float* c = &C[row*N+col]; *c = beta == 0 ? alpha*sum : alpha*sum + beta * *c; }
}
