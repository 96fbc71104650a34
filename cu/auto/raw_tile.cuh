// A tile of an operand in shared memory as FP32, in the matrix's own order: LINES lines by one granule along K.
//
// cp.async fills it, with zeros past the edges. SWIZZLE::of(row, col) is what a stored row's columns are XORed with, so
// that the tile's reader meets no bank conflict. It keeps quads whole.
#pragma once
#include "../include/ptx/async_copy.cuh"
#include "../include/strided.cuh"
#include "../split/granule.cuh"

template <int LINES, bool ALONG_K, class SWIZZLE>
struct RawTile {
    static constexpr int ROWS = ALONG_K ? LINES : GRANULE, COLS = ALONG_K ? GRANULE : LINES;
    static constexpr int BYTES = ROWS * COLS * sizeof(float);

    __device__ static unsigned offset(unsigned row, unsigned col) { return (row * COLS + (col ^ SWIZZLE::of(row, col))) * sizeof(float); }
    __device__ static unsigned offset_of(int line, int k) { return ALONG_K ? offset(line, k) : offset(k, line); }

    // THREADS threads call this, of which this is number `thread`.
    template <int THREADS>
    __device__ __forceinline__ static void start_copies(uint32_t tile, const Strided& operand, int line, int k, unsigned thread) {
        const long long stride = ALONG_K ? operand.row_stride : operand.col_stride;
        const int rows = ALONG_K ? operand.rows - line : operand.cols - k, cols = ALONG_K ? operand.cols - k : operand.rows - line;
        const float* first = operand.data + (ALONG_K ? line * stride + k : k * stride + line);
        if (stride % 4 != 0 || !is_aligned(first, 16))
            copy_rows<THREADS, 1, true>(tile, first, stride, rows, cols, thread);
        else if (rows < ROWS || cols < COLS)
            copy_rows<THREADS, 4, true>(tile, first, stride, rows, cols, thread);
        else
            copy_rows<THREADS, 4, false>(tile, first, stride, rows, cols, thread);
    }

    // WIDTH floats a copy.
    template <int THREADS, int WIDTH, bool HAS_EDGE>
    __device__ __forceinline__ static void copy_rows(uint32_t tile, const float* first, long long stride, int rows, int cols,
                                                     unsigned thread) {
        constexpr int ACROSS = COLS / WIDTH, AT_ONCE = THREADS / ACROSS;
        const unsigned own_row = thread / ACROSS % AT_ONCE, col = thread % ACROSS * WIDTH;
        const int bytes = min(max(cols - int(col), 0), WIDTH) * sizeof(float);
        const float* from = first + own_row * stride + col;
#pragma unroll(WIDTH == 1 ? 8 : ROWS / AT_ONCE)
        for (unsigned top = 0; top < ROWS; top += AT_ONCE, from += AT_ONCE * stride) {
            if constexpr (HAS_EDGE)
                copy_async<4 * WIDTH>(tile + offset(top + own_row, col), from, int(top + own_row) < rows ? bytes : 0);
            else
                copy_async<4 * WIDTH>(tile + offset(top + own_row, col), from);
        }
    }
};
