// One thread's share of a ROWS x COLS tile on its way from global to shared memory, as float4 "quads".
#pragma once
#include "matrix.cuh"

template <int ROWS, int COLS, int THREADS>
struct Quads {
    static constexpr int ACROSS = COLS / 4, ROWS_AT_ONCE = THREADS / ACROSS, COUNT = ROWS / ROWS_AT_ONCE;
    static_assert(COLS % 4 == 0 && THREADS % ACROSS == 0 && ROWS % ROWS_AT_ONCE == 0,
                  "the threads must share the tile evenly, in whole quads");
    float4 quads[COUNT];

    // Neighbouring threads take neighbouring quads of a row, so that a warp's loads coalesce.
    __device__ static int row(int i) { return threadIdx.x / ACROSS + i * ROWS_AT_ONCE; }
    __device__ static int col() { return threadIdx.x % ACROSS * 4; }

    // The whole block takes the same branch, and only a tile on an edge, or with unaligned rows, takes the slow one.
    __device__ static bool is_whole(const Input& matrix, int top, int left) {
        return top + ROWS <= matrix.rows && left + COLS <= matrix.cols && matrix.rows_are_aligned();
    }

    Quads() = default;
    __device__ __forceinline__ Quads(const Input& matrix, int top, int left) {
        load(matrix, top, left, is_whole(matrix, top, left));
    }

    __device__ __forceinline__ void load(const Input& matrix, int top, int left, bool whole) {
        const int c = left + col();
        if (whole) {
#pragma unroll
            for (int i = 0; i < COUNT; i++) quads[i] = quad_at(matrix.address(top + row(i), c));
        } else {
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                const int r = top + row(i);
                quads[i] = {matrix.at(r, c), matrix.at(r, c + 1), matrix.at(r, c + 2), matrix.at(r, c + 3)};
            }
        }
    }

    // tile[row][col] = element: one 16-byte store a quad.
    template <int STRIDE>
    __device__ __forceinline__ void store(float (&tile)[ROWS][STRIDE]) const {
#pragma unroll
        for (int i = 0; i < COUNT; i++) quad_at(&tile[row(i)][col()]) = quads[i];
    }

    // tile[col][row] = element: four 4-byte stores a quad, STRIDE floats apart.
    template <int STRIDE>
    __device__ __forceinline__ void store_transposed(float (&tile)[COLS][STRIDE]) const {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            tile[col() + 0][row(i)] = quads[i].x;
            tile[col() + 1][row(i)] = quads[i].y;
            tile[col() + 2][row(i)] = quads[i].z;
            tile[col() + 3][row(i)] = quads[i].w;
        }
    }
};
