// A tiled kernel whose macros take its virtues away one at a time. As it stands it has them all.
#include "matrix.cuh"

#ifndef SIDE
#define SIDE 8  // of a thread's patch of C
#endif
#ifndef WIDTH
#define WIDTH 4  // floats in one load from global memory
#endif

constexpr int LANES = 16, THREADS = LANES * LANES, TILE = LANES * SIDE, DEPTH = 64 / SIDE;

struct __align__(4 * WIDTH) Run {
    float values[WIDTH];
};

// Whole tiles only.
extern "C" __global__ void __launch_bounds__(THREADS)
    matMult(const float* A, const float* B, float* C, float alpha, float beta, int M, int N, int K) {
    __shared__ Run a_tile[TILE][DEPTH / WIDTH], b_tile[DEPTH][TILE / WIDTH];
    const Place corner = block_corner<TILE, TILE>(N);
    const int y = threadIdx.x / LANES, x = threadIdx.x % LANES;
    float sums[SIDE][SIDE] = {};
    for (int k0 = 0; k0 < K; k0 += DEPTH) {
#pragma unroll
        for (int first = 0; first < TILE * DEPTH / WIDTH; first += THREADS) {
            const int run = first + threadIdx.x;
            const int row = run / (DEPTH / WIDTH), k_of_a = run % (DEPTH / WIDTH);
            const int k_of_b = run / (TILE / WIDTH), col = run % (TILE / WIDTH);
            a_tile[row][k_of_a] = reinterpret_cast<const Run*>(A + (corner.row + row) * K + k0)[k_of_a];
            b_tile[k_of_b][col] = reinterpret_cast<const Run*>(B + (k0 + k_of_b) * N + corner.col)[col];
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < DEPTH; k++) {
            float a[SIDE], b[SIDE];
#pragma unroll
            for (int i = 0; i < SIDE; i++) {
                a[i] = a_tile[y + i * LANES][k / WIDTH].values[k % WIDTH];
                b[i] = b_tile[k][(x + i * LANES) / WIDTH].values[x % WIDTH];
            }
#pragma unroll
            for (int i = 0; i < SIDE * SIDE; i++) sums[i / SIDE][i % SIDE] += a[i / SIDE] * b[i % SIDE];
        }
        __syncthreads();
    }
    const Output c{C, M, N, alpha, beta};
#pragma unroll
    for (int i = 0; i < SIDE * SIDE; i++)
        c.put(corner.row + y + i / SIDE * LANES, corner.col + x + i % SIDE * LANES, sums[i / SIDE][i % SIDE]);
}

LAUNCH(matMult, Launch().block(THREADS).tile(TILE, TILE));
