// Copies a matrix from one layout or type to another, for kernels that cannot take it as it lies. Row-major targets are
// fastest.
#include "../include/portable.cuh"

#define SIDE 32
#define ROWS_AT_ONCE 8

// The first five parameters are the members of struct Strided.
KERNEL(SIDE, ROWS_AT_ONCE)
copy_matrix(GLOBAL const InputElement* from, Offset row_stride, Offset col_stride, int rows, int cols,
            GLOBAL OutputElement* to, Offset to_row_stride, Offset to_col_stride) {
    __shared__ Element tile[SIDE][SIDE + 1];
    const int top = first_row(SIDE, cols), left = first_col(SIDE, cols), lane = threadIdx.x;
    const bool by_rows = col_stride == 1;  // lanes walk the direction in which elements are neighbours
    for (int i = threadIdx.y; i < SIDE; i += ROWS_AT_ONCE) {
        const int row = top + (by_rows ? i : lane), col = left + (by_rows ? lane : i);
        if (row < rows && col < cols)
            tile[row - top][col - left] = from_input(from[row * row_stride + col * col_stride]);
    }
    __syncthreads();
    for (int i = threadIdx.y; i < SIDE; i += ROWS_AT_ONCE) {
        const int row = top + i, col = left + lane;
        if (row < rows && col < cols) to[row * to_row_stride + col * to_col_stride] = to_output(tile[i][lane]);
    }
}

LAUNCH(copy_matrix, GROUP_AND_TILE(SIDE, ROWS_AT_ONCE, SIDE, SIDE));
