// A batch of products with a bias and an activation, in one launch. Tests break its plan, in fused.py.
//
// ladder: takes strides
// ladder: takes a bias
// ladder: takes an activation
// ladder: takes batches
#include "strided.cuh"

constexpr int TILE = 8;
enum Activation { NONE, RELU, GELU, SILU, GELU_BY_TANH };

__device__ float activated(int activation, float x) {
    if (activation == RELU) return x < 0 ? 0 : x;
    if (activation == GELU) return x / 2 * (1 + erff(x * 0.70710678f));
    if (activation == SILU) return x / (1 + expf(-x));
    return activation == NONE ? x : x / 2 * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
}

extern "C" __global__ void fused(Strided a, Strided b, Output c, long long a_stride, long long b_stride,
                                 long long c_stride, Strided bias, int activation) {
    a.data += blockIdx.y * a_stride, b.data += blockIdx.y * b_stride, c.data += blockIdx.y * c_stride;
    const Place corner = block_corner<TILE, TILE>(c.cols);
    const int row = corner.row + threadIdx.y, col = corner.col + threadIdx.x;
    if (row >= c.rows || col >= c.cols) return;

    float sum = 0;
    for (int k = 0; k < (c.alpha == 0 ? 0 : a.cols); k++) sum += a.at(row, k) * b.at(k, col);
    const float old = c.beta == 0 ? 0 : c.beta * *c.address(row, col);
    *c.address(row, col) = activated(activation, c.alpha * sum + old + bias.at(row, col));
}

LAUNCH(fused, Launch().block(TILE, TILE).tile(TILE, TILE));
