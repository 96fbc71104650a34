// One thread per row of A.
//
// y = alpha * A * x + beta * y uses each element of A once, so the only thing that matters is how fast A is read.
// Here a warp's 32 loads fall in 32 different rows, and 8,192 rows make too few threads to keep memory busy.
//
// ladder: place 1
// ladder: ceiling read
// ladder: tune THREADS 32 64 128 256
#include "../include/matrix.cuh"

#ifndef THREADS
#define THREADS 64
#endif

extern "C" __global__ void matVec(const float* A, const float* x, float* y, float alpha, float beta, int M, int N) {
    const Input a{A, M, N};
    const int row = blockIdx.x * THREADS + threadIdx.x;
    if (row >= M) return;
    if (alpha == 0) N = 0;  // A and x must not be read

    float sum = 0;
    for (int col = 0; col < N; col++) sum += *a.address(row, col) * x[col];
    Output{y, M, 1, alpha, beta}.put(row, 0, sum);
}

LAUNCH(matVec, Launch().block(THREADS).tile(THREADS, 1));
