// What every kernel of this folder is given: a product in any layout, or a batch of them.
#pragma once
#include "../include/epilogue.cuh"
#include "../include/layout.cuh"
#include "../include/ptx/dependent_launch.cuh"
#include "../include/strided.cuh"

struct Product {
    Strided a, b;  // the rows of A, and the columns of B. With an alpha of 0 they have no length
    Epilogue c;
    long long a_stride, b_stride, c_stride;  // from one member of the batch to the next
    int members;

    __device__ __forceinline__ void select(int member) {
        a.data += member * a_stride, b.data += member * b_stride, c.data += member * c_stride;
    }

    // For a grid with a block a tile along x, and a slice of K along y. Each slice writes a batch of C of its own.
    // Selects this block's member, and returns the top left element of its tile.
    template <int TILE_ROWS, int TILE_COLS, int BLOCKS_A_TILE = 1>
    __device__ __forceinline__ Place select_tile() {
        const unsigned across = ceil_div(c.cols, TILE_COLS), down = ceil_div(c.rows, TILE_ROWS);
        const unsigned tile = blockIdx.x / BLOCKS_A_TILE;
        unsigned row = tile / across;
        if (members > 1) select(row / down), row %= down;
        c.data += blockIdx.y * members * c_stride;
        return {int(row) * TILE_ROWS, int(tile % across) * TILE_COLS};
    }
};

struct Element {
    Place place;
    float sum;
};

// Stores element(0) to element(COUNT - 1). It asks once, and not for each, whether there is a beta or a bias.
template <int COUNT, class ElementOf>
__device__ __forceinline__ void put_each(const Epilogue& c, ElementOf element) {
    if (c.beta == 0 && !c.bias) {
#pragma unroll
        for (int e = 0; e < COUNT; e++) {
            const auto [place, sum] = element(e);
            if (place.row < c.rows && place.col < c.cols) *c.address(place.row, place.col) = c.alpha * sum;
        }
    } else {
#pragma unroll
        for (int e = 0; e < COUNT; e++) {
            const auto [place, sum] = element(e);
            c.put(place.row, place.col, sum);
        }
    }
}
