// C = alpha * A * B + beta * C, with square tiles in shared memory.
//
// A is M x K, B is K x N and C is M x N, all row-major. This passes `ladder check`: keep it so while you make it fast.
//
// ladder: tune TILE 8 16 32
#include <rung.cuh>  // LAUNCH and block_corner; `ladder` finds it

#ifndef TILE
#define TILE 16  // side of the tiles, and of the block
#endif

extern "C" __global__ void matMult(const float* A, const float* B, float* C, float alpha, float beta, int M, int N,
                                   int K) {
    __shared__ float a_tile[TILE][TILE];
    __shared__ float b_tile[TILE][TILE];
    if (alpha == 0) K = 0;  // A and B must not be read

    const Place corner = block_corner<TILE, TILE>(N);
    const int y = threadIdx.y, x = threadIdx.x;
    const int row = corner.row + y, col = corner.col + x;

    float sum = 0;
    for (int k0 = 0; k0 < K; k0 += TILE) {
        // Zeros stand in past an edge. size_t, because row * K overflows an int past 2^31 elements.
        a_tile[y][x] = row < M && k0 + x < K ? A[(size_t)row * K + k0 + x] : 0.0f;
        b_tile[y][x] = k0 + y < K && col < N ? B[(size_t)(k0 + y) * N + col] : 0.0f;
        __syncthreads();  // the tiles are whole

        for (int k = 0; k < TILE; k++) sum += a_tile[y][k] * b_tile[k][x];
        __syncthreads();  // nobody still reads them
    }

    if (row < M && col < N) {
        float& c = C[(size_t)row * N + col];
        c = beta == 0 ? alpha * sum : alpha * sum + beta * c;  // with beta = 0, C may hold NaN
    }
}

// Threads in a block, and the part of C that one block computes.
LAUNCH(matMult, Launch().block(TILE, TILE).tile(TILE, TILE));
