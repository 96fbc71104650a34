// A tile of C with FP32's whole range, for data that FP16 cannot hold: three TF32 products on the tensor cores.
//
// TF32 has FP32's exponent, so it needs no scale and no guard, but it runs at half FP16's rate. Every value is first
// lifted by 2^23, which leaves none subnormal. If that may have made a sum overflow, the tile is computed once more, in
// plain FP32.
#pragma once
#include <float.h>

#include "../include/ptx/mma.cuh"
#include "lift.cuh"
#include "raw_tile.cuh"

// 128 x COLS sums by eight warps. The tile is cut into squares of 16 x 16, and the warps take them in turns, so that
// several share the work on even one strip.
template <int COLS, bool ROWS_ALONG_K, bool COLS_ALONG_K>
struct FullRangeTile {
    static constexpr int ROWS = 128, THREADS = 256, DEPTH = 32, STAGES = 3, DOWN = ROWS / 32, ACROSS = COLS / 64;
    static constexpr int LONGEST_CROSS = 1024 / DEPTH;  // steps
    using RowTile = RawTile<ROWS, DEPTH, ROWS_ALONG_K, ForPairs>;
    using ColTile = RawTile<COLS, DEPTH, COLS_ALONG_K, ForPairs>;
    static constexpr int STAGE_BYTES = RowTile::BYTES + ColTile::BYTES, BYTES = STAGES * STAGE_BYTES + 16;

    // In each of its squares, lane (g, t) has rows 2g and 2g + 1 of columns 4t to 4t + 3.
    using Squares = float[DOWN][ACROSS][2][4];
    Squares totals;
    char* memory;      // BYTES of shared memory, aligned to 128
    unsigned wanted;   // a bit for each 16 rows; the others may be left out

    __device__ FullRangeTile(char* memory, unsigned wanted) : memory(memory), wanted(wanted) {}

    __device__ static int first_row() { return threadIdx.x / WARP / 4 * 16; }
    __device__ static int first_col() { return threadIdx.x / WARP % 4 * 16; }
    __device__ bool wants(int i) const { return wanted >> (first_row() / 16 + 2 * i) & 1; }

    // Two lines by 16 along K, as a high and a low TF32: [8 along K][line][k].
    struct Halves {
        uint32_t high[2][2][2], low[2][2][2];

        // A slightly larger lift, cut off after 11 bits, rounds the value and leaves Inf and NaN as they are.
        template <class Tile>
        __device__ __forceinline__ void read(const char* tile, unsigned own, int line, int k, uint32_t& largest) {
#pragma unroll
            for (int half = 0; half < 2; half++) {
                float values[2][2];
                Tile::read_pairs(values, tile, own, line, k + 8 * half);
#pragma unroll
                for (int e = 0; e < 4; e++) {
                    const float value = values[e / 2][e % 2];
                    const uint32_t rounded = __float_as_uint(value * (LIFT + LIFT * 0x1p-11f)) & 0xffffe000;
                    high[half][e / 2][e % 2] = rounded;
                    low[half][e / 2][e % 2] = __float_as_uint(fmaf(value, LIFT, -__uint_as_float(rounded)));
#ifndef NO_TRACK
                    largest = max(largest, finite_rank(value));
#endif
                }
            }
        }
    };

    // Orders magnitudes with Inf and NaN first: the greatest of these belongs to the largest finite value.
    __device__ static uint32_t finite_rank(float value) { return __float_as_uint(value) * 2 + (1 << 24); }

    // Adds the products with one line of each pair of `b` to every other column of a square.
    __device__ __forceinline__ static void add_product(float (&sums)[4], const uint32_t (&a)[2][2][2],
                                                       const uint32_t (&b)[2][2][2], int line) {
#pragma unroll
        for (int h = 0; h < 2; h++)
            mma_tf32(sums, {a[h][0][0], a[h][1][0], a[h][0][1], a[h][1][1]}, b[h][line][0], b[h][line][1]);
    }

    template <bool ALL_WANTED>
    __device__ __forceinline__ void multiply_stage(const char* stage, Squares& cross, uint32_t& largest) {
        const int g = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
        const unsigned own_rows = RowTile::offset_of(first_row() + 2 * g, 2 * t);
        const unsigned own_cols = ColTile::offset_of(first_col() + 2 * g, 2 * t);
#pragma unroll
        for (int k = 0; k < DEPTH; k += 16) {
            Halves a, b[ACROSS];
#pragma unroll
            for (int j = 0; j < ACROSS; j++) b[j].template read<ColTile>(stage + RowTile::BYTES, own_cols, 64 * j, k, largest);
#pragma unroll
            for (int i = 0; i < DOWN; i++) {
                if (!ALL_WANTED && !wants(i)) continue;
                a.template read<RowTile>(stage, own_rows, 32 * i, k, largest);
#pragma unroll
                for (int j = 0; j < 2 * ACROSS; j++) {
                    float high[4] = {};
                    add_product(cross[i][j / 2][j % 2], a.low, b[j / 2].high, j % 2);
                    add_product(high, a.high, b[j / 2].high, j % 2);
                    add_product(cross[i][j / 2][j % 2], a.high, b[j / 2].low, j % 2);
#pragma unroll
                    for (int e = 0; e < 4; e++) totals[i][j / 2][e / 2][e % 2 * 2 + j % 2] += high[e];
                }
            }
        }
    }

    // An Inf has made the cross products NaN, but the high ones alone are right then.
    __device__ __forceinline__ void take_cross(Squares& cross) {
#pragma unroll
        for (int s = 0; s < DOWN * ACROSS * 8; s++) {
            const int i = s / 8 / ACROSS, j = s / 8 % ACROSS, line = s / 4 % 2, e = s % 4;
            float& total = totals[i][j][e / 2][e % 2 * 2 + line];
            total += fabsf(total) <= FLT_MAX ? cross[i][j][line][e] : 0.0f;
            cross[i][j][line][e] = 0;
        }
    }

    __device__ __forceinline__ void multiply_stage_plainly(const char* stage) {
        const int row = first_row() + threadIdx.x % WARP / 4 * 2, col = first_col() + threadIdx.x % 4 * 4;
#pragma unroll 1
        for (int k = 0; k < DEPTH; k += 2) {
            float a[DOWN][2][2], b[2 * ACROSS][2][2];
#pragma unroll
            for (int i = 0; i < DOWN; i++) RowTile::read_pairs(a[i], stage, RowTile::offset_of(row, k), 32 * i, 0);
#pragma unroll
            for (int j = 0; j < 2 * ACROSS; j++)
                ColTile::read_pairs(b[j], stage + RowTile::BYTES, ColTile::offset_of(col + j % 2 * 2, k), j / 2 * 64, 0);
            for_each_total([&](float& total, int i, int j, int r, int c) {
                total += a[i][r][0] * b[2 * j + c / 2][c % 2][0];
                total += a[i][r][1] * b[2 * j + c / 2][c % 2][1];
            });
        }
    }

    template <class Visit>
    __device__ __forceinline__ void for_each_total(Visit visit) {
#pragma unroll
        for (int s = 0; s < DOWN * ACROSS * 8; s++) {
            const int i = s / 8 / ACROSS, j = s / 8 % ACROSS, r = s / 4 % 2, c = s % 4;
            visit(totals[i][j][r][c], i, j, r, c);
        }
    }

    // Clears the totals, and calls multiply(stage, step) for each step along K. `sync` is a barrier for the warps.
    template <class Sync, class Multiply>
    __device__ __forceinline__ void sweep(const Strided& a, const Strided& b, Place corner, Sync sync, Multiply multiply) {
        for_each_total([](float& total, int, int, int, int) { total = 0; });
        typename RowTile::template Copier<THREADS> rows(a, corner.row, 0);
        typename ColTile::template Copier<THREADS> cols(b, corner.col, 0);
        const int steps = ceil_div(a.cols, DEPTH);
#pragma unroll 1
        for (int next = 0, step = 1 - STAGES; step < steps; next++, step++) {
            wait_for_copies<STAGES - 2>();
            sync();  // this step's stage is full, and the one before it is free
            if (next < steps) {
                const uint32_t stage = shared_address(memory) + next % STAGES * STAGE_BYTES;
                rows.start_next(stage), cols.start_next(stage + RowTile::BYTES);
            }
            commit_copies();
            if (step >= 0) multiply(memory + step % STAGES * STAGE_BYTES, step);
        }
    }

    // `a` holds the rows and `b` the columns. Every thread gets past `sync` before the first use of `memory`.
    template <class Sync>
    __device__ __forceinline__ void compute(const Strided& a, const Strided& b, Place corner, Sync sync) {
        int& overflowed = *(int*)(memory + STAGES * STAGE_BYTES);
        Squares cross = {};
        uint32_t largest = 0;
        sweep(a, b, corner, sync, [&](const char* stage, int step) {
            if (step == 0 && threadIdx.x == 0) overflowed = 0;
            if (wanted == (1 << ROWS / 16) - 1)
                multiply_stage<true>(stage, cross, largest);
            else if (wanted >> first_row() / 16 & 0x55)
                multiply_stage<false>(stage, cross, largest);
            if (step % LONGEST_CROSS == LONGEST_CROSS - 1) take_cross(cross);
        });
        take_cross(cross);
        bool is_finite = true;
        for_each_total([&](float& total, int, int, int, int) {
            is_finite &= fabsf(total) <= FLT_MAX;
            total *= 1 / LIFT / LIFT;
        });
        sync();
        const bool has_large = __any_sync(~0u, largest >= finite_rank(SAFE_TO_LIFT));
        if (has_large && !is_finite) atomicOr(&overflowed, 1);
        sync();
        if (overflowed) sweep(a, b, corner, sync, [&](const char* stage, int) { multiply_stage_plainly(stage); });
    }

    // Calls put_quad(row, col, sums) for the wanted rows. Places are within the tile.
    template <class Put>
    __device__ __forceinline__ void hand_out(Put put_quad) const {
        const int row = first_row() + threadIdx.x % WARP / 4 * 2, col = first_col() + threadIdx.x % 4 * 4;
#pragma unroll
        for (int s = 0; s < DOWN * ACROSS * 2; s++) {
            const int i = s / 2 / ACROSS, j = s / 2 % ACROSS;
            if (wants(i)) put_quad(row + 32 * i + s % 2, col + 64 * j, totals[i][j][s % 2]);
        }
    }
};
