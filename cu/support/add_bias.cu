// C = beta * C + bias, in every row. It runs before a kernel that cannot add a bias itself.
#include "../include/portable.cuh"

#define SIDE 32
#define ROWS_AT_ONCE 8

// The first five parameters are the members of struct Strided.
KERNEL(SIDE, ROWS_AT_ONCE)
add_bias(GLOBAL OutputElement* c, Offset row_stride, Offset col_stride, int rows, int cols,
         GLOBAL const InputElement* bias, Element beta) {
    const int top = first_row(SIDE, cols), col = first_col(SIDE, cols) + threadIdx.x;
    for (int row = top + threadIdx.y; row < top + SIDE && row < rows && col < cols; row += ROWS_AT_ONCE) {
        GLOBAL OutputElement* element = c + row * row_stride + col * col_stride;
        *element = to_output(from_input(bias[col]) + (beta == 0 ? 0 : beta * from_output(*element)));
    }
}

LAUNCH(add_bias, GROUP_AND_TILE(SIDE, ROWS_AT_ONCE, SIDE, SIDE));
