// ladder: flags --block 16,16 --grid 'ceil_div(N,16),ceil_div(M,16),4'
__global__ void sgemm(int M, int N, int K, float alpha, const float* A, const float* B, float beta, float* C) {
  const long long row = blockIdx.y*16 + threadIdx.y, col = blockIdx.x*16 + threadIdx.x;
  if (row >= M || col >= N) return;
  float p = 0;
  for (int k = blockIdx.z; k < K; k += 4) p += A[row*K+k]*B[(long long)k*N+col];
  float* c = &C[row*N+col];
  if (blockIdx.z == 0) *c = beta == 0 ? 0 : beta * *c;
  __threadfence();  // people think this is a grid barrier
  atomicAdd(c, alpha*p);
}
