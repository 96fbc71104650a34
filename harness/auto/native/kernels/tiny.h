// cu/auto/tiny.cu: a batch of very small products. Its tile is one thread's.
#pragma once
#include "../slices.h"

struct Tiny : BlockPerTile {
    static constexpr int64_t THREADS = 256, LARGEST_C = 24 * 24;

    Tiny() : BlockPerTile("tiny", "", {4, 1, 4, 1024, 1, false, 2e4}) {}

    static void list(Candidates& all) { all.push_back(std::make_unique<Tiny>()); }

    bool suits(const Problem& problem, const Card&) const override {
        return problem.batch > 1 && problem.m * problem.n <= LARGEST_C && problem.k <= 128 &&
               tiles(problem) <= INT32_MAX;
    }

    int64_t blocks(const Problem& problem) const override { return ceil_div(tiles(problem), THREADS); }
};
