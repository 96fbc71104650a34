// A tile of an operand in shared memory as FP32, in the matrix's own order: LINES lines by one granule along K.
//
// cp.async fills it, with zeros past the edges. SWIZZLE::of(row) is what a stored row's columns are XORed with, so
// that the tile's reader meets no bank conflict. It keeps quads whole.
#pragma once
#include "../../include/ptx/async_copy.cuh"
#include "../../include/strided.cuh"
#include "../../split/granule.cuh"

// The swizzle for read_pairs, where lane (g, t) of ptx/mma.cuh reads from line 2g and k = 2t.
struct ForPairs {
    __device__ static unsigned of(unsigned row) { return row / 2 % 4 * 8; }
};

template <int LINES, bool ALONG_K, class SWIZZLE>
struct RawTile {
    static constexpr int ROWS = ALONG_K ? LINES : GRANULE, COLS = ALONG_K ? GRANULE : LINES;
    static constexpr int BYTES = ROWS * COLS * sizeof(float);

    __device__ static unsigned offset(unsigned row, unsigned col) {
        return (row * COLS + (col ^ SWIZZLE::of(row))) * sizeof(float);
    }
    __device__ static unsigned offset_of(int line, int k) { return ALONG_K ? offset(line, k) : offset(k, line); }

    // Reads two neighbouring lines by two along K, which are pairs in either layout. They start `line` and `k` past the
    // place whose offset is `own`.
    __device__ __forceinline__ static void read_pairs(float (&values)[2][2], const char* tile, unsigned own, int line,
                                                      int k) {
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const float2 pair =
                *(const float2*)(tile + combined(own, ALONG_K ? offset(line + i, k) : offset(k + i, line)));
            (ALONG_K ? values[i][0] : values[0][i]) = pair.x, (ALONG_K ? values[i][1] : values[1][i]) = pair.y;
        }
    }

    // One of THREADS threads' share of the copies, step after step. Eight threads take a run of 128 bytes, or if rows
    // are not aligned, a warp does.
    template <int THREADS>
    struct Copier {
        const float* next;
        long long stride;
        int lines_left, k_left;  // from this thread's first element
        unsigned own;
        bool is_wide;

        Copier() = default;

        __device__ __forceinline__ Copier(const Strided& operand, int line) {
            stride = ALONG_K ? operand.row_stride : operand.col_stride;
            is_wide = stride % 4 == 0 && is_aligned(operand.data, 16);
            const unsigned thread = threadIdx.x % THREADS;
            const int row = is_wide ? thread / 8 : thread / WARP, col = is_wide ? thread % 8 * 4 : thread % WARP;
            const int k = ALONG_K ? col : row;
            line += ALONG_K ? row : col;
            next = operand.data + (ALONG_K ? line * stride + k : k * stride + line);
            lines_left = operand.rows - line, k_left = operand.cols - k, own = offset(row, col);
        }

        __device__ __forceinline__ void start_next(uint32_t tile) {
            const int rows = ALONG_K ? lines_left : k_left, cols = ALONG_K ? k_left : lines_left;
            if (!is_wide)
                start_copies<1, true>(tile + own, rows, cols);
            else if (rows <= ROWS - THREADS / 8 || cols < COLS - WARP + 4)
                start_copies<4, true>(tile + own, rows, cols);
            else
                start_copies<4, false>(tile + own, rows, cols);
            next += ALONG_K ? GRANULE : GRANULE * stride, k_left -= GRANULE;
        }

        // WIDTH floats a copy.
        template <int WIDTH, bool HAS_EDGE>
        __device__ __forceinline__ void start_copies(uint32_t to, int rows, int cols) const {
            constexpr int AT_ONCE = THREADS * WIDTH / WARP;
            const float* from = next;
#pragma unroll(HAS_EDGE ? 8 * WARP / COLS : ROWS)
            for (int top = 0; top < ROWS; top += AT_ONCE, from += AT_ONCE * stride)
#pragma unroll
                for (int left = 0; left < COLS; left += WARP) {
                    const int floats = top < rows ? min(max(cols - left, 0), WIDTH) : 0;
                    if constexpr (HAS_EDGE)
                        copy_async<4 * WIDTH>(combined(to, offset(top, left)), from + left, floats * sizeof(float));
                    else
                        copy_async<4 * WIDTH>(combined(to, offset(top, left)), from + left);
                }
        }
    };
};
