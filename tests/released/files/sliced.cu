// A user's kernel whose plan cuts K into slices, and adds them up with a second kernel.
//
// ladder: takes strides
// ladder: tune SIDE 8 16
#include <strided.cuh>

#ifndef SIDE
#define SIDE 8
#endif

extern "C" __global__ void matMult(Strided a, Strided b_columns, float* parts, int depth) {
    const Place corner = block_corner<SIDE, SIDE>(b_columns.rows);
    const int row = corner.row + threadIdx.y, col = corner.col + threadIdx.x;
    if (row >= a.rows || col >= b_columns.rows) return;
    float sum = 0;
    for (int k = blockIdx.y * depth; k < (blockIdx.y + 1) * depth; k++) sum += a.at(row, k) * b_columns.at(col, k);
    parts[((size_t)blockIdx.y * a.rows + row) * b_columns.rows + col] = sum;
}

LAUNCH(matMult, Launch().block(SIDE, SIDE).tile(SIDE, SIDE));
