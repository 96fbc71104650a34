// The passes that add a bias and apply an activation, for a kernel that does not do so itself.
//
// Each walks a whole batch of C. The first five parameters are the members of struct Strided.
#include "../include/portable.cuh"

#define SIDE 32
#define ROWS_AT_ONCE 8

#ifndef ACTIVATION  // an expression in x, from harness/operations/epilogue.py
#define ACTIVATION x
#endif

// Blocks take the squares of one matrix row by row, and then go on to the next matrix of the batch.
FUNCTION int squares(int length) { return (length + SIDE - 1) / SIDE; }
FUNCTION int top_row(int rows, int cols) { return blockIdx.x / squares(cols) % squares(rows) * SIDE; }
FUNCTION Offset matrix_in_batch(int rows, int cols) { return blockIdx.x / squares(cols) / squares(rows); }

// C = beta * C + bias, in every row. It runs before the product, which is then added to C.
KERNEL(SIDE, ROWS_AT_ONCE)
add_bias(GLOBAL OutputElement* c, Offset row_stride, Offset col_stride, int rows, int cols, Offset batch_stride,
         GLOBAL const InputElement* bias, Element beta) {
    const int top = top_row(rows, cols), col = first_col(SIDE, cols) + threadIdx.x;
    for (int row = top + threadIdx.y; row < top + SIDE && row < rows && col < cols; row += ROWS_AT_ONCE) {
        GLOBAL OutputElement* element =
            c + matrix_in_batch(rows, cols) * batch_stride + row * row_stride + col * col_stride;
        *element = to_output(from_input(bias[col]) + (beta == 0 ? 0 : beta * from_output(*element)));
    }
}

LAUNCH(add_bias, GROUP_AND_TILE(SIDE, ROWS_AT_ONCE, SIDE, SIDE));

// C = activation(C). It runs after the product.
KERNEL(SIDE, ROWS_AT_ONCE)
activate(GLOBAL OutputElement* c, Offset row_stride, Offset col_stride, int rows, int cols, Offset batch_stride) {
    const int top = top_row(rows, cols), col = first_col(SIDE, cols) + threadIdx.x;
    for (int row = top + threadIdx.y; row < top + SIDE && row < rows && col < cols; row += ROWS_AT_ONCE) {
        GLOBAL OutputElement* element =
            c + matrix_in_batch(rows, cols) * batch_stride + row * row_stride + col * col_stride;
        const Element x = from_output(*element);
        *element = to_output(ACTIVATION);
    }
}

LAUNCH(activate, GROUP_AND_TILE(SIDE, ROWS_AT_ONCE, SIDE, SIDE));
