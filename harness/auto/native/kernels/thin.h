// cu/auto/thin.cu: up to four rows or columns.
#pragma once
#include "../slices.h"

struct Thin : BlockPerTile {
    const int64_t few, groups;
    const bool large_is_a;

    Thin(int64_t few, int64_t groups, int64_t threads, bool large_is_a)
        : BlockPerTile("thin",
                       macros_of({{"FEW", few}, {"GROUPS", groups}, {"THREADS", threads}, {"LARGE_IS_A", large_is_a}}),
                       {large_is_a ? 4 * groups : few, large_is_a ? few : 4 * groups, 4 * threads / groups,
                        1024 / threads, 1, false, 3e4}),
          few(few),
          groups(groups),
          large_is_a(large_is_a) {}

    static void list(Candidates& all) {
        for (const bool large_is_a : {false, true})
            for (const int64_t few : {1, 4})
                for (const auto& [groups, threads] : {std::pair{2, 256}, {2, 1024}, {8, 512}, {32, 256}})
                    all.push_back(std::make_unique<Thin>(few, groups, threads, large_is_a));
    }

    bool suits(const Problem& problem, const Card&) const override {
        const int64_t small = problem.shorter_side(), large = problem.longer_side();
        if (small > 4 || few != (small == 1 ? 1 : 4) || large_is_a != (problem.m > problem.n)) return false;
        // Memory is slow to deliver short runs: a warp's are short along K with many groups, and across it with few.
        if ((large_is_a ? problem.a : problem.b).is_along_k()) return groups == 2 || problem.k <= shape.depth;
        const bool is_vast = large > 2048 || (large > 16 && large * problem.k > 1 << 23);
        return groups > 2 || !is_vast;
    }

    SplitKOptions split_k_options(const Problem& problem, const Card& card) const override {
        return slices_for(problem, card, {1, 2, shape.blocks_per_sm});
    }
};
