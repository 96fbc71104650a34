// Copies an operand, in any layout, to where a tile of it is a few aligned 16-byte copies: to[k][line], with the lines
// filled up with zeros to `stride`, a multiple of 4.
#include "../include/patch.cuh"

constexpr int THREADS = 256, SIDE = 64;

template <bool ALONG_K>
__device__ __forceinline__ void copy_patch(const Strided& operand, int line, int k, float* to, int stride) {
    Patch<ALONG_K> patch;
    patch.load(operand, line, k);
    const auto& values = patch.values;
#pragma unroll
    for (int j = 0; j < 4; j++)
        if (k + j < operand.cols)
            quad_at(to + (size_t)(k + j) * stride + line) = {values[0][j], values[1][j], values[2][j], values[3][j]};
}

extern "C" __global__ void __launch_bounds__(THREADS) align(Strided operand, float* to, int stride) {
    const Place corner = block_corner<SIDE, SIDE>(operand.cols);
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;  // a warp has 8 x 4 patches
    const int line = corner.row + (warp % 2 * 8 + lane % 8) * 4, k = corner.col + (warp / 2 * 4 + lane / 8) * 4;
    if (line >= stride) return;
    if (operand.col_stride == 1)
        copy_patch<true>(operand, line, k, to, stride);
    else
        copy_patch<false>(operand, line, k, to, stride);
}

LAUNCH(align, Launch().block(THREADS).tile(SIDE, SIDE));
