// How persistent blocks share out the tiles of C: whole tiles for as long as there is one for each block, and then
// stream-K. The remaining tiles are laid end to end along K, and each block takes an equal stretch of them.
//
// A piece of a tile goes to a slot of scratch memory, and sum_pieces.cu adds up a tile's slots in a fixed order.
#pragma once
#include "../include/stripes.cuh"
#include "product.cuh"

struct Tile {
    int member;
    Place corner;

    template <int ROWS, int COLS>
    __device__ __forceinline__ static Tile numbered(unsigned number, const Product& product) {
        constexpr unsigned STRIPE = ROWS > 128 ? 6 : 12;  // rows of tiles that are walked together
        const unsigned down = (product.c.rows + ROWS - 1u) / ROWS, across = (product.c.cols + COLS - 1u) / COLS;
        unsigned member = 0;
        if (product.members > 1) member = number / (down * across), number -= member * down * across;
        if (down == 1 || across == 1)
            return {int(member), {int(down == 1 ? 0 : number * ROWS), int(down == 1 ? number * COLS : 0)}};
        const Place place = tile_in_stripes(number, down, across, STRIPE);
        return {int(member), {place.row * ROWS, place.col * COLS}};
    }
};

struct alignas(8) Piece {
    static constexpr int WHOLE = -1;
    Tile tile;
    int first_step, steps, slot;
};

// Tiles are cut only between units. A packed operand's runs are such units, since a piece that held part of a run would
// be judged by values that it does not have.
struct Schedule {
    int tiles, whole_tiles, rounds;
    int steps, units;  // per tile
    int unit_steps;
    int stretch;  // units

    // Finds the piece that this block takes at its given turn, and returns whether there is one. The BLOCKS of a
    // cluster count as one, and get the same pieces. If any tile is cut, the whole ones fill their `rounds`.
    template <int ROWS, int COLS, int BLOCKS>
    __device__ __forceinline__ bool find(Piece& piece, int turn, const Product& product) const {
        const unsigned block = blockIdx.x / BLOCKS;
        unsigned number = block + turn * (gridDim.x / BLOCKS);
        piece.first_step = 0, piece.steps = steps, piece.slot = Piece::WHOLE;
        if (number >= whole_tiles) {
            const unsigned start = block * stretch, end = min(start + stretch, unsigned(tiles - whole_tiles) * units);
            if (start >= end) return false;
            const unsigned cut = start / units + turn - rounds, of_cut = cut * units;
            if (of_cut >= end) return false;
            piece.first_step = (max(start, of_cut) - of_cut) * unit_steps;
            piece.steps = min(int(end - of_cut) * unit_steps, steps) - piece.first_step;
            piece.slot = cut + block, number = whole_tiles + cut;
        }
        piece.tile = Tile::numbered<ROWS, COLS>(number, product);
        return true;
    }

    // Of cut tile number `cut`. Along the stretches either the tile or the block moves on, so their sum names a slot.
    __device__ int first_slot(unsigned cut) const { return cut + cut * units / stretch; }
    __device__ int last_slot(unsigned cut) const { return cut + ((cut + 1) * units - 1) / stretch; }
};
