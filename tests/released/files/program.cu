// A user's kernel that `main` launches.
#ifndef SIDE
#define SIDE 8
#endif

__global__ void sgemm(const float* A, const float* B, float* C, int M, int N, int K) {
    const int row = blockIdx.y * SIDE + threadIdx.y, col = blockIdx.x * SIDE + threadIdx.x;
    if (row >= M || col >= N) return;
    float sum = 0;
    for (int k = 0; k < K; k++) sum += A[row * K + k] * B[k * N + col];
    C[row * N + col] = sum;
}

int main() {
    int M = 64, N = 64, K = 64;
    float *A, *B, *C;
    cudaMalloc(&A, M * K * sizeof(float));
    cudaMalloc(&B, K * N * sizeof(float));
    cudaMalloc(&C, M * N * sizeof(float));
    dim3 block(SIDE, SIDE), grid((N + SIDE - 1) / SIDE, (M + SIDE - 1) / SIDE);
    sgemm<<<grid, block>>>(A, B, C, M, N, K);
}
