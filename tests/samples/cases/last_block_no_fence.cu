// ladder: flags --block 16,16 --grid 'ceil_div(N,16),ceil_div(M,16),4'
__device__ float part[4][1<<20]; __device__ unsigned done[1<<16];
__global__ void sgemm(int M, int N, int K, float alpha, const float* A, const float* B, float beta, float* C) {
  __shared__ bool last;
  const long long row = blockIdx.y*16 + threadIdx.y, col = blockIdx.x*16 + threadIdx.x;
  const int tile = blockIdx.y*gridDim.x + blockIdx.x, t = threadIdx.y*16 + threadIdx.x;
  float p = 0;
  if (row < M && col < N) for (int k = blockIdx.z; k < K; k += 4) p += A[row*K+k]*B[(long long)k*N+col];
  part[blockIdx.z][tile*256+t] = p;
  
  __syncthreads(); /*s*/
  if (t == 0) last = atomicAdd(&done[tile], 1) == 3;
  __syncthreads();
  if (!last) return;
  
  float sum = 0;
  for (int z = 0; z < 4; z++) sum += ((volatile float*)part[z])[tile*256+t];
  if (t == 0) done[tile] = 0;
  if (row < M && col < N) { float* c = &C[row*N+col]; *c = beta == 0 ? alpha*sum : alpha*sum + beta * *c; }
}
