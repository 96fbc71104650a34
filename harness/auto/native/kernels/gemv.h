// cu/gemv/gemv_vectorized.cu: one column, and packed rows.
#pragma once
#include "../slices.h"

struct Gemv : Candidate {
    static constexpr int64_t THREADS = 256, FLOATS_PER_THREAD = 16;  // what one round of loads covers
    static constexpr int64_t LEAST_SLICE = 16384;  // a shorter row is done before a second pass starts
    const int64_t team;                            // threads per row

    explicit Gemv(int64_t team)
        : Candidate("gemv_vectorized", macros_of({{"TEAM", team}}),
                    {THREADS / team, 1, team * FLOATS_PER_THREAD, 4, 1, false, 3e4}),
          team(team) {}

    static void list(Candidates& all) {
        for (const int64_t team : {1, 4, 16, 64, 256}) all.push_back(std::make_unique<Gemv>(team));
    }

    // The smallest team that covers a row in two rounds.
    bool suits(const Problem& problem, const Card&) const override {
        const bool is_packed = problem.a.is_along_k() && (problem.m == 1 || problem.a.line_stride == problem.k) &&
                               problem.b.is_along_k() && problem.c_row_stride == 1;
        const bool is_enough = team == THREADS || problem.k <= 2 * shape.depth;
        const bool is_needed = team == 1 || problem.k > 2 * shape.depth / 4;
        return problem.n == 1 && problem.batch == 1 && !problem.has_bias && is_packed && is_enough && is_needed;
    }

    SplitKOptions split_k_options(const Problem& problem, const Card& card) const override {
        const int64_t to_fill = 2 * shape.blocks_per_sm * card.processors / tiles(problem);
        return SplitKOptions().add(max<int64_t>(1, min(to_fill, problem.k / LEAST_SLICE)));
    }

    void plan(const Problem& problem, const Card&, int64_t slices, Plan& plan) const override {
        in_slices(problem, slices, plan, [&](const Problem& part, const Operands& at) {
            plan.launch({"gemv/gemv_vectorized.cu", "matVec", macros.c_str()}, tiles(problem), slices, false)
                .pointer(at.a)
                .pointer(at.b)
                .pointer(at.c)
                .number(part.alpha)
                .number(part.beta)
                .int32(part.m)
                .int32(part.k);
        });
    }
};
