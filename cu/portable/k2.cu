// A work-group stages square tiles of A and B in local memory.
//
// `k1` fetched two elements from global memory for every multiply-add. Here each is fetched once per group and used
// SIDE times.
//
// ladder: place 3
// ladder: tune SIDE 8 16 32 64 128 256
#include "../include/portable.cuh"

#ifndef SIDE
#define SIDE 16  // side of the work-group, and of its tiles
#endif

KERNEL(SIDE, SIDE)
matMult(GLOBAL const InputElement* A, GLOBAL const InputElement* B, GLOBAL OutputElement* C, Element alpha,
        Element beta, int M, int N, int K) {
    if (alpha == 0) K = 0;  // A and B must not be read
    __shared__ Element a_tile[SIDE][SIDE];
    __shared__ Element b_tile[SIDE][SIDE];
    const int row_in_tile = threadIdx.y, col_in_tile = threadIdx.x;
    const int row = first_row(SIDE, N) + row_in_tile, col = first_col(SIDE, N) + col_in_tile;

    Element sum = IDENTITY;
    for (int k0 = 0; k0 < K; k0 += SIDE) {
        a_tile[row_in_tile][col_in_tile] = at(A, M, K, row, k0 + col_in_tile);
        b_tile[row_in_tile][col_in_tile] = at(B, K, N, k0 + row_in_tile, col);
        __syncthreads();  // the tiles are whole

        for (int k = 0; k < SIDE; k++) sum = add(sum, multiply(a_tile[row_in_tile][k], b_tile[k][col_in_tile]));
        __syncthreads();  // nobody still reads them
    }
    put(C, M, N, row, col, alpha, sum, beta);
}

LAUNCH(matMult, GROUP_AND_TILE(SIDE, SIDE, SIDE, SIDE));
