// One thread an element of C, adding each product into global memory.
//
// The definition, word for word. Every multiply-add costs three loads and a store.
//
// ladder: place 1
// ladder: tune SIDE 8 16 32 64 128 256
#include "../include/portable.cuh"

#ifndef SIDE
#define SIDE 16  // of the work-group, and of its square of C
#endif

KERNEL(SIDE, SIDE)
matMult(GLOBAL const Element* A, GLOBAL const Element* B, GLOBAL Element* C, Element alpha, Element beta, int M, int N,
        int K) {
    if (alpha == 0) K = 0;  // A and B must not be read
    const int row = first_row(SIDE, N) + threadIdx.y;
    const int col = first_col(SIDE, N) + threadIdx.x;
    if (row >= M || col >= N) return;

    put(C, M, N, row, col, 1, IDENTITY, beta);                 // C = beta * C
    volatile GLOBAL Element* sum = C + (Offset)row * N + col;  // or the compiler would do half of k1's work
    for (int k = 0; k < K; k++) *sum = add(*sum, alpha * multiply(A[(Offset)row * K + k], B[(Offset)k * N + col]));
}

LAUNCH(matMult, GROUP_AND_TILE(SIDE, SIDE, SIDE, SIDE));
