// A block stages square tiles of A and B in shared memory.
//
// `coalesced` fetched two floats from global memory per multiply-add. Here each is fetched once per block and
// used TILE times.
//
// ladder: place 3
// ladder: tune TILE 8 16 32
#include "../include/matrix.cuh"

#ifndef TILE
#define TILE 32  // side of the tiles, and of the block
#endif

constexpr int THREADS = TILE * TILE;

extern "C" __global__ void __launch_bounds__(THREADS)
    matMult(const float* A, const float* B, float* C, float alpha, float beta, int M, int N, int K) {
    const Input a{A, M, K}, b{B, K, N};
    const Output c{C, M, N, alpha, beta};
    if (alpha == 0) K = 0;  // A and B must not be read

    __shared__ float a_tile[TILE][TILE];
    __shared__ float b_tile[TILE][TILE];
    const Place corner = block_corner<TILE, TILE>(N);
    const int row_in_tile = threadIdx.y, col_in_tile = threadIdx.x;
    const int row = corner.row + row_in_tile, col = corner.col + col_in_tile;

    float sum = 0;
    for (int k0 = 0; k0 < K; k0 += TILE) {
        a_tile[row_in_tile][col_in_tile] = a.at(row, k0 + col_in_tile);
        b_tile[row_in_tile][col_in_tile] = b.at(k0 + row_in_tile, col);
        __syncthreads();  // the tiles are whole

#pragma unroll
        for (int k = 0; k < TILE; k++) sum += a_tile[row_in_tile][k] * b_tile[k][col_in_tile];
        __syncthreads();  // nobody still reads them
    }
    c.put(row, col, sum);
}

LAUNCH(matMult, Launch().block(TILE, TILE).tile(TILE, TILE));
