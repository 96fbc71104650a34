// cu/auto/shallow.cu: a short K.
#pragma once
#include "../slices.h"

struct Shallow : BlockPerTile {
    Shallow(int64_t rows, int64_t cols, int64_t staged_k, int64_t blocks_per_sm)
        : BlockPerTile("shallow",
                       macros_of({{"BM", rows}, {"BN", cols}, {"BK", staged_k}, {"MIN_BLOCKS", blocks_per_sm}}),
                       {rows, cols, 4, blocks_per_sm}) {}

    static void list(Candidates& all) {
        all.push_back(std::make_unique<Shallow>(32, 128, 16, 5));
        all.push_back(std::make_unique<Shallow>(32, 64, 32, 3));
        all.push_back(std::make_unique<Shallow>(16, 64, 64, 3));
        all.push_back(std::make_unique<Shallow>(64, 64, 16, 5));
    }

    bool suits(const Problem& problem, const Card&) const override { return problem.k <= 128; }
};
