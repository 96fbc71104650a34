// How a kernel says how it is launched, and which part of C a block owns.
#pragma once
#include <stddef.h>
#include <stdint.h>

// The harness reads these six integers out of the compiled module, so they may be any constant expression.
struct Launch {
    int block_x = 1, block_y = 1, tile_rows = 1, tile_cols = 1, shared_bytes = 0, cluster_blocks = 1;

    // Threads in a block.
    constexpr Launch block(int x, int y = 1) const {
        return {x, y, tile_rows, tile_cols, shared_bytes, cluster_blocks};
    }
    // The part of C that one block computes.
    constexpr Launch tile(int rows, int cols) const {
        return {block_x, block_y, rows, cols, shared_bytes, cluster_blocks};
    }
    // Bytes of `extern __shared__` memory.
    constexpr Launch shared(int bytes) const { return {block_x, block_y, tile_rows, tile_cols, bytes, cluster_blocks}; }
    // Blocks in a cluster; the same number as in the kernel's __cluster_dims__.
    constexpr Launch cluster(int blocks) const {
        return {block_x, block_y, tile_rows, tile_cols, shared_bytes, blocks};
    }
};

#ifndef EXPORT_TO_EMULATOR
#define EXPORT_TO_EMULATOR(name, kernel)
#endif

// Follows each kernel: LAUNCH(matMult, Launch().block(256).tile(128, 128));
#define LAUNCH(kernel, ...)                                  \
    EXPORT_TO_EMULATOR(kernel, kernel)                       \
    constexpr Launch kernel##_declared = __VA_ARGS__;        \
    extern "C" {                                             \
    __constant__ Launch kernel##_launch = kernel##_declared; \
    }                                                        \
    static_assert(kernel##_declared.block_x * kernel##_declared.block_y <= 1024, "a block has at most 1024 threads")

constexpr int WARP = 32;

__host__ __device__ constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

struct Place {
    int row, col;
};

// The top left element of this block's tile of C. The grid has one dimension and walks the tiles row by row:
// grid.y ends at 65,535, which a tall matrix would pass.
template <int TILE_ROWS, int TILE_COLS>
__device__ __forceinline__ Place block_corner(int N) {
    const unsigned tiles_across = ceil_div(N, TILE_COLS);
    return {int(blockIdx.x / tiles_across) * TILE_ROWS, int(blockIdx.x % tiles_across) * TILE_COLS};
}
