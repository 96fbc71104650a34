// x in shared memory.
//
// In `gemv_naive` every thread fetches all of x for itself. Here a block fetches it once, a piece at a time, which
// halves the loads from global memory. The loads that are left, those of A, are as scattered as before.
//
// ladder: place 2
// ladder: ceiling read
// ladder: tune THREADS 32 64 128 256
// ladder: tune PIECE 256 1024 4096
#include "../include/matrix.cuh"

#ifndef THREADS
#define THREADS 64
#endif
#ifndef PIECE
#define PIECE 1024  // elements of x in shared memory at a time
#endif

extern "C" __global__ void matVec(const float* A, const float* x, float* y, float alpha, float beta, int M, int N) {
    const Input a{A, M, N};
    const int row = blockIdx.x * THREADS + threadIdx.x;
    if (alpha == 0) N = 0;  // A and x must not be read

    __shared__ float x_piece[PIECE];
    float sum = 0;
    for (int first = 0; first < N; first += PIECE) {
        const int length = min(PIECE, N - first);
        for (int i = threadIdx.x; i < length; i += THREADS) x_piece[i] = x[first + i];
        __syncthreads();
        if (row < M) {  // a thread without a row still has to reach the barriers
            const float* a_piece = a.address(row, first);
#pragma unroll 32
            for (int i = 0; i < length; i++) sum += a_piece[i] * x_piece[i];
        }
        __syncthreads();
    }
    Output{y, M, 1, alpha, beta}.put(row, 0, sum);
}

LAUNCH(matVec, Launch().block(THREADS).tile(THREADS, 1));
