// One warp per row.
//
// In `gemv_shared` neighbouring threads read different rows. Here they read neighbouring elements of one row, so the
// loads coalesce, and there are 32 times as many threads. The lanes then add up their sums through shuffles.
//
// ladder: place 3
// ladder: ceiling read
// ladder: tune ROWS 2 4 8 16
#include "../include/matrix.cuh"

#ifndef ROWS
#define ROWS 4  // rows per block
#endif

constexpr int THREADS = ROWS * WARP;

extern "C" __global__ void matVec(const float* A, const float* x, float* y, float alpha, float beta, int M, int N) {
    const Input a{A, M, N};
    const int row = blockIdx.x * ROWS + threadIdx.x / WARP, lane = threadIdx.x % WARP;
    if (row >= M) return;
    if (alpha == 0) N = 0;  // A and x must not be read

    float sum = 0;
    for (int col = lane; col < N; col += WARP) sum += *a.address(row, col) * x[col];
    for (int distance = WARP / 2; distance > 0; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
    if (lane == 0) Output{y, M, 1, alpha, beta}.put(row, 0, sum);
}

LAUNCH(matVec, Launch().block(THREADS).tile(ROWS, 1));
