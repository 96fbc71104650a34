// Each thread computes a TTS x TTS tile of C, from registers.
//
// `k3` still read an element of A from local memory for every multiply-add. Here 2 * TTS reads feed TTS * TTS of them.
//
// ladder: place 5
// ladder: tune SIDE 8 16 32 64 128 256
// ladder: tune TTS 1 2 4 8
#include "../include/portable.cuh"

#ifndef SIDE
#define SIDE 64  // side of a work-group's square of C
#endif
#ifndef TTS
#define TTS 4  // side of a thread's tile
#endif
#if SIDE % TTS != 0
#error "TTS must divide SIDE"
#endif
#define DEPTH 16  // depth of one step along K. Square tiles of the larger sides would not fit local memory
#define GROUP_SIDE (SIDE / TTS)  // a thread's elements lie this far apart, so neighbours touch neighbours
#define THREADS (GROUP_SIDE * GROUP_SIDE)

KERNEL(GROUP_SIDE, GROUP_SIDE)
matMult(GLOBAL const InputElement* A, GLOBAL const InputElement* B, GLOBAL OutputElement* C, Element alpha,
        Element beta, int M, int N, int K) {
    if (alpha == 0) K = 0;  // A and B must not be read
    __shared__ Element a_tile[SIDE][DEPTH];
    __shared__ Element b_tile[DEPTH][SIDE];
    const int top = first_row(SIDE, N), left = first_col(SIDE, N);
    const int y = threadIdx.y, x = threadIdx.x;

    Element sums[TTS][TTS];
    for (int i = 0; i < TTS; i++)
        for (int j = 0; j < TTS; j++) sums[i][j] = IDENTITY;
    for (int k0 = 0; k0 < K; k0 += DEPTH) {
#pragma unroll  // so that the loads are under way together
        for (int first = 0; first < SIDE * DEPTH; first += THREADS) {
            const int i = first + y * GROUP_SIDE + x;
            if (SIDE * DEPTH % THREADS != 0 && i >= SIDE * DEPTH) continue;
            a_tile[i / DEPTH][i % DEPTH] = at(A, M, K, top + i / DEPTH, k0 + i % DEPTH);
            b_tile[i / SIDE][i % SIDE] = at(B, K, N, k0 + i / SIDE, left + i % SIDE);
        }
        __syncthreads();

        for (int k = 0; k < DEPTH; k++) {
            Element a_values[TTS], b_values[TTS];
#pragma unroll
            for (int i = 0; i < TTS; i++) {
                a_values[i] = a_tile[y + i * GROUP_SIDE][k];
                b_values[i] = b_tile[k][x + i * GROUP_SIDE];
            }
#pragma unroll
            for (int i = 0; i < TTS; i++)
#pragma unroll
                for (int j = 0; j < TTS; j++) sums[i][j] = add(sums[i][j], multiply(a_values[i], b_values[j]));
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < TTS; i++)
#pragma unroll
        for (int j = 0; j < TTS; j++)
            put(C, M, N, top + y + i * GROUP_SIDE, left + x + j * GROUP_SIDE, alpha, sums[i][j], beta);
}

LAUNCH(matMult, GROUP_AND_TILE(GROUP_SIDE, GROUP_SIDE, SIDE, SIDE));
