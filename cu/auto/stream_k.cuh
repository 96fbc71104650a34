// How persistent blocks share out the tiles of C: whole tiles for as long as there is one for each block, and then
// stream-K. The remaining tiles are laid end to end along K, and each block takes an equal stretch of them.
//
// A piece of a tile goes to a slot of scratch memory, and sum_pieces.cu adds up a tile's slots in a fixed order.
#pragma once
#include "../include/stripes.cuh"
#include "product.cuh"

struct Piece {
    static constexpr int WHOLE = -1;
    int tile, first_step, steps, slot;
};

// Tiles are cut only between units. A packed operand's runs are such units, since a piece that held part of a run would
// be judged by values that it does not have.
struct Schedule {
    int tiles, whole_tiles;
    int steps, units;  // per tile
    int unit_steps;
    int stretch;  // units

    // The BLOCKS of a cluster count as one, and get the same pieces.
    template <int BLOCKS, class Work>
    __device__ __forceinline__ void for_each_piece(Work work) const {
        const int block = blockIdx.x / BLOCKS;
        unsigned next = block * stretch;
        const unsigned end = min(next + stretch, unsigned(tiles - whole_tiles) * units);
        for (int tile = block; tile < whole_tiles || next < end; tile += gridDim.x / BLOCKS) {
            Piece piece = {tile, 0, steps, Piece::WHOLE};
            if (tile >= whole_tiles) {
                const int cut = next / units, first = next % units, count = min(units - first, int(end - next));
                const int first_step = first * unit_steps;
                piece = {whole_tiles + cut, first_step, min(count * unit_steps, steps - first_step), cut + block};
                next += count;
            }
            work(piece);
        }
    }

    // Of cut tile number `cut`. Along the stretches either the tile or the block moves on, so their sum names a slot.
    __device__ int first_slot(unsigned cut) const { return cut + cut * units / stretch; }
    __device__ int last_slot(unsigned cut) const { return cut + ((cut + 1) * units - 1) / stretch; }
};

// Selects the tile's member of the batch, and returns its top left element.
template <int ROWS, int COLS>
__device__ __forceinline__ Place select_tile(Product& product, int tile) {
    constexpr int STRIPE = ROWS > 128 ? 6 : 12;  // rows of tiles that are walked together
    const int down = ceil_div(product.c.rows, ROWS), across = ceil_div(product.c.cols, COLS);
    if (product.members > 1) product.select(tile / (down * across)), tile %= down * across;
    const Place place = tile_in_stripes(tile, down, across, STRIPE);
    return {place.row * ROWS, place.col * COLS};
}
