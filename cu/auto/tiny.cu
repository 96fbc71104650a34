// A batch of products that are each smaller than a warp's tile. A thread takes four elements of one column of C, and
// reads its operands through the L1, where its neighbours find them too.
#include "product.cuh"

constexpr int THREADS = 256, ROWS = 4;

extern "C" __global__ void __launch_bounds__(THREADS) tiny(Product product) {
    const unsigned index = blockIdx.x * THREADS + threadIdx.x, cols = product.c.cols,
                   down = ceil_div(product.c.rows, ROWS);
    const int col = index % cols, row = index / cols % down * ROWS, member = index / cols / down;
    wait_for_earlier_kernels();
    if (member >= product.members) return;
    product.select(member);
    const Strided a = product.a, b = product.b;

    const float* of_a[ROWS];  // rows past the edge repeat the last one; their sums are never stored
#pragma unroll
    for (int i = 0; i < ROWS; i++) of_a[i] = a.address(min(row + i, a.rows - 1), 0);
    const float* of_b = b.address(col, 0);
    const long long a_step = A_IS_ALONG_K ? 1 : a.col_stride, b_step = B_IS_ALONG_K ? 1 : b.col_stride;

    float sums[ROWS] = {};
#pragma unroll 4
    for (int k = 0; k < a.cols; k++) {
        const float factor = __ldg(of_b + k * b_step);
#pragma unroll
        for (int i = 0; i < ROWS; i++) sums[i] += __ldg(of_a[i] + k * a_step) * factor;
    }
#pragma unroll
    for (int i = 0; i < ROWS; i++) product.c.put(row + i, col, sums[i]);
}

LAUNCH(tiny, Launch().block(THREADS).tile(ROWS, 1));
