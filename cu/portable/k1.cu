// The sum stays in a register.
//
// `k0` loaded and stored its element of C for every product. Here it is written once.
//
// ladder: place 2
// ladder: tune SIDE 8 16 32 64 128 256
#include "../include/portable.cuh"

#ifndef SIDE
#define SIDE 16  // side of the work-group, and of its square of C
#endif

KERNEL(SIDE, SIDE)
matMult(GLOBAL const InputElement* A, GLOBAL const InputElement* B, GLOBAL OutputElement* C, Element alpha,
        Element beta, int M, int N, int K) {
    if (alpha == 0) K = 0;  // A and B must not be read
    const int row = first_row(SIDE, N) + threadIdx.y;
    const int col = first_col(SIDE, N) + threadIdx.x;
    if (row >= M || col >= N) return;

    Element sum = IDENTITY;
    for (int k = 0; k < K; k++)
        sum = add(sum, multiply(from_input(A[(Offset)row * K + k]), from_input(B[(Offset)k * N + col])));
    put(C, M, N, row, col, alpha, sum, beta);
}

LAUNCH(matMult, GROUP_AND_TILE(SIDE, SIDE, SIDE, SIDE));
