// cu/auto/direct.cu: a few dozen rows or columns, and small squares.
#pragma once
#include "../slices.h"

struct Direct : BlockPerTile {
    static constexpr int64_t LONGEST_STRIDE = 1 << 25;  // panel.cuh keeps offsets within a tile in an int

    struct Sizes {
        int64_t rows, cols, warps, blocks_per_sm, cluster = 1;
    };

    explicit Direct(Sizes s)
        : BlockPerTile("direct",
                       macros_of({{"BM", s.rows},
                                  {"BN", s.cols},
                                  {"WARPS", s.warps},
                                  {"MIN_BLOCKS", s.blocks_per_sm},
                                  {"CLUSTER", s.cluster}}),
                       {s.rows, s.cols, 16 * s.warps * s.cluster, s.blocks_per_sm, s.cluster, true, 1.3e5}) {}

    static void list(Candidates& all) {
        constexpr Sizes SIZES[] = {
            {16, 16, 16, 1}, {16, 16, 4, 4}, {16, 32, 16, 1},   {16, 32, 8, 2},    {16, 32, 4, 4},   {16, 32, 2, 8},
            {32, 16, 16, 1}, {32, 32, 8, 1}, {32, 32, 4, 3},    {32, 32, 2, 6},    {32, 32, 1, 12},  {32, 64, 4, 2},
            {32, 64, 2, 4},  {64, 32, 8, 1}, {16, 16, 8, 2, 8}, {16, 16, 4, 4, 8}, {32, 32, 4, 3, 2}};
        for (const Sizes& sizes : SIZES) all.push_back(std::make_unique<Direct>(sizes));
    }

    bool suits(const Problem& problem, const Card& card) const override {
        return card.is_at_least(shape.cluster > 1 ? 90 : 80) &&
               max(problem.a.leading(), problem.b.leading()) < LONGEST_STRIDE;
    }

    SplitKOptions split_k_options(const Problem& problem, const Card& card) const override {
        return slices_for(problem, card, {1, 2, shape.blocks_per_sm});
    }
};
