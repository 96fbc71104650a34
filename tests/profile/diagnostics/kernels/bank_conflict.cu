// B's tile is stored transposed, so a warp walks down one bank. MENDED pads each row by one float.
#include "matrix.cuh"

constexpr int TILE = 32;

extern "C" __global__ void matMult(const float* A, const float* B, float* C, float alpha, float beta, int M, int N,
                                   int K) {
    const Input a{A, M, K}, b{B, K, N};
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE + MENDED];
    const Place corner = block_corner<TILE, TILE>(N);
    const int y = threadIdx.y, x = threadIdx.x;
    float sum = 0;
    for (int k0 = 0; k0 < K; k0 += TILE) {
        a_tile[y][x] = a.at(corner.row + y, k0 + x);
        b_tile[x][y] = b.at(k0 + y, corner.col + x);
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += a_tile[y][k] * b_tile[x][k];  // here
        __syncthreads();
    }
    Output{C, M, N, alpha, beta}.put(corner.row + y, corner.col + x, sum);
}

LAUNCH(matMult, Launch().block(TILE, TILE).tile(TILE, TILE));
