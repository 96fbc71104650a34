// One thread per element of C, adding each product into global memory.
//
// The definition, word for word. Every multiply-add costs three loads and a store. Sums need all of Element's
// bits, so for a C of 16 bits the harness gives this kernel a copy in float.
//
// ladder: place 1
// ladder: sums in C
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

    put(C, M, N, row, col, 1, IDENTITY, beta);                 // C = beta * C
    volatile GLOBAL Element* sum = C + (Offset)row * N + col;  // or the compiler would do half of k1's work
    for (int k = 0; k < K; k++)
        *sum = add(*sum, alpha * multiply(from_input(A[(Offset)row * K + k]), from_input(B[(Offset)k * N + col])));
}

LAUNCH(matMult, GROUP_AND_TILE(SIDE, SIDE, SIDE, SIDE));
