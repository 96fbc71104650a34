// How persistent blocks share out the tiles of C: whole tiles for as long as there is one for each block, and then
// stream-K. The steps of the remaining tiles are laid end to end, and each block takes an equal stretch of them.
//
// A piece of a tile goes to a slot of scratch memory, and a second pass adds up a tile's slots in a fixed order.
#pragma once
#include "../include/rung.cuh"

struct Piece {
    static constexpr int WHOLE = -1;
    int tile, first_step, steps, slot;
};

struct Schedule {
    int tiles, steps;  // a tile
    int whole_tiles, stretch;

    // The BLOCKS of a cluster count as one, and get the same pieces.
    template <int BLOCKS, class Work>
    __device__ __forceinline__ void for_each_piece(Work work) const {
        const int block = blockIdx.x / BLOCKS;
        unsigned next = block * stretch;
        const unsigned end = min(next + stretch, unsigned(tiles - whole_tiles) * steps);
        for (int tile = block; tile < whole_tiles || next < end; tile += gridDim.x / BLOCKS) {
            Piece piece = {tile, 0, steps, Piece::WHOLE};
            if (tile >= whole_tiles) {
                const int cut = next / steps, first = next % steps;
                piece = {whole_tiles + cut, first, min(steps - first, int(end - next)), cut + block};
                next += piece.steps;
            }
            work(piece);
        }
    }

    // Of cut tile number `cut`. Along the stretches either the tile or the block moves on, so their sum names a slot.
    __device__ int first_slot(unsigned cut) const { return cut + cut * steps / stretch; }
    __device__ int last_slot(unsigned cut) const { return cut + ((cut + 1) * steps - 1) / stretch; }
};
