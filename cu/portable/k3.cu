// Each thread computes WPT elements of one column.
//
// `k2` read two elements of local memory for every multiply-add. Here an element of B is read once for WPT of them.
//
// ladder: place 4
// ladder: tune SIDE 8 16 32 64 128 256
// ladder: tune WPT 1 2 4 8
#include "../include/portable.cuh"

#ifndef SIDE
#define SIDE 32  // side of a work-group's tiles
#endif
#ifndef WPT
#define WPT 4  // work per thread
#endif
#if SIDE % WPT != 0
#error "WPT must divide SIDE"
#endif
#define GROUP_ROWS (SIDE / WPT)  // a thread's elements lie this many rows apart

KERNEL(SIDE, GROUP_ROWS)
matMult(GLOBAL const InputElement* A, GLOBAL const InputElement* B, GLOBAL OutputElement* C, Element alpha,
        Element beta, int M, int N, int K) {
    if (alpha == 0) K = 0;  // A and B must not be read
    __shared__ Element a_tile[SIDE][SIDE];
    __shared__ Element b_tile[SIDE][SIDE];
    const int top = first_row(SIDE, N);
    const int col_in_tile = threadIdx.x, col = first_col(SIDE, N) + col_in_tile;

    Element sums[WPT];
    for (int i = 0; i < WPT; i++) sums[i] = IDENTITY;
    for (int k0 = 0; k0 < K; k0 += SIDE) {
#pragma unroll
        for (int i = 0; i < WPT; i++) {
            const int row_in_tile = threadIdx.y + i * GROUP_ROWS;
            a_tile[row_in_tile][col_in_tile] = at(A, M, K, top + row_in_tile, k0 + col_in_tile);
            b_tile[row_in_tile][col_in_tile] = at(B, K, N, k0 + row_in_tile, col);
        }
        __syncthreads();

        for (int k = 0; k < SIDE; k++) {
            const Element b = b_tile[k][col_in_tile];
#pragma unroll
            for (int i = 0; i < WPT; i++) sums[i] = add(sums[i], multiply(a_tile[threadIdx.y + i * GROUP_ROWS][k], b));
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < WPT; i++) put(C, M, N, top + threadIdx.y + i * GROUP_ROWS, col, alpha, sums[i], beta);
}

LAUNCH(matMult, GROUP_AND_TILE(SIDE, GROUP_ROWS, SIDE, SIDE));
