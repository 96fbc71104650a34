// Copies a matrix from one layout to another, for kernels that cannot take it as it lies. Row-major targets are
// fastest.
#include "../include/strided.cuh"

constexpr int SIDE = 32, ROWS_AT_ONCE = 8;

extern "C" __global__ void copy_matrix(Strided from, float* to, long long row_stride, long long col_stride) {
    __shared__ float tile[SIDE][SIDE + 1];
    const Place corner = block_corner<SIDE, SIDE>(from.cols);
    const bool by_rows = from.col_stride == 1;  // lanes walk the direction in which elements are neighbours
    for (int i = threadIdx.y; i < SIDE; i += ROWS_AT_ONCE) {
        const int row = by_rows ? i : threadIdx.x, col = by_rows ? threadIdx.x : i;
        tile[row][col] = from.at(corner.row + row, corner.col + col);
    }
    __syncthreads();
    for (int i = threadIdx.y; i < SIDE; i += ROWS_AT_ONCE) {
        const int row = corner.row + i, col = corner.col + threadIdx.x;
        if (row < from.rows && col < from.cols) to[row * row_stride + col * col_stride] = tile[i][threadIdx.x];
    }
}

LAUNCH(copy_matrix, Launch().block(SIDE, ROWS_AT_ONCE).tile(SIDE, SIDE));
