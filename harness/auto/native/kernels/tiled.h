// cu/auto/tiled.cu: any product, on the CUDA cores of any card.
#pragma once
#include "../slices.h"

struct Tiled : BlockPerTile {
    struct Sizes {
        int64_t rows, cols, depth, thread_rows, thread_cols, blocks_per_sm;
    };

    explicit Tiled(Sizes s)
        : BlockPerTile("tiled",
                       macros_of({{"BM", s.rows},
                                  {"BN", s.cols},
                                  {"BK", s.depth},
                                  {"TM", s.thread_rows},
                                  {"TN", s.thread_cols},
                                  {"MIN_BLOCKS", s.blocks_per_sm}}),
                       {s.rows, s.cols, s.depth, s.blocks_per_sm}) {}

    static void list(Candidates& all) {
        constexpr Sizes SIZES[] = {{128, 128, 16, 16, 8, 2}, {64, 128, 16, 8, 8, 3}, {128, 64, 16, 8, 8, 3},
                                   {64, 64, 16, 8, 4, 4},    {32, 128, 16, 8, 4, 4}, {128, 32, 16, 8, 4, 4},
                                   {16, 128, 16, 4, 4, 6},   {128, 16, 16, 4, 4, 6}, {32, 32, 32, 4, 4, 8}};
        for (const Sizes& sizes : SIZES) all.push_back(std::make_unique<Tiled>(sizes));
    }

    bool suits(const Problem&, const Card&) const override { return true; }

    SplitKOptions split_k_options(const Problem& problem, const Card& card) const override {
        return slices_for(problem, card, {1, 2, shape.blocks_per_sm, 2 * shape.blocks_per_sm});
    }
};
