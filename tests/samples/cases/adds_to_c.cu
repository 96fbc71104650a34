// ladder: flags --block 16,16 --grid 'ceil_div(N,16),ceil_div(M,16),4'
__global__ void sgemm(int M, int N, int K, const float* A, const float* B, float* C) {
  const long long row = blockIdx.y*16 + threadIdx.y, col = blockIdx.x*16 + threadIdx.x;
  if (row >= M || col >= N) return;
  float p = 0;
  for (int k = blockIdx.z; k < K; k += 4) p += A[row*K+k]*B[(long long)k*N+col];
  float* c = &C[row*N+col];
  /*f*/
  atomicAdd(c, p);
}
