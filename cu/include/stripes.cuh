// Walks C in stripes of a few tile rows, so that the tiles in flight share their operands in the L2.
#pragma once
#include "rung.cuh"

__device__ __forceinline__ Place tile_in_stripes(int index, int tile_rows, int tile_cols, int stripe) {
    const int first = index / tile_cols / stripe * stripe, height = min(stripe, tile_rows - first);
    const int within = index - first * tile_cols;
    return {first + within % height, within / height};
}
