// cu/gemm/pipelined.cu: a large product with a modest K, or on a card whose tensor cores are slow.
#pragma once
#include "../candidate.h"

struct Pipelined : Candidate {
    // Unaligned rows slow the copies by a fifth. With both sides of C and K this long, aligned copies cost less.
    static constexpr int64_t LEAST_SIDE_TO_ALIGN = 1024, LEAST_K_TO_ALIGN = 257, ALIGN_TILE = 64;

    Pipelined(int64_t rows, int64_t cols, int64_t thread_rows, int64_t blocks_per_sm)
        : Candidate("pipelined", macros_of({{"BM", rows}, {"BN", cols}, {"TM", thread_rows}, {"TN", 8}}),
                    {rows, cols, 8, blocks_per_sm}) {}

    static void list(Candidates& all) {
        all.push_back(std::make_unique<Pipelined>(64, 128, 8, 3));
        all.push_back(std::make_unique<Pipelined>(128, 256, 16, 1));
    }

    // With a side under 64, it can take several times what the model says.
    bool suits(const Problem& problem, const Card& card) const override {
        return card.is_at_least(80) && problem.batch == 1 && problem.shorter_side() >= 64;
    }

    static bool aligns_first(const Problem& problem) {
        return (problem.a.leading() % 4 || problem.b.leading() % 4) && problem.shorter_side() >= LEAST_SIDE_TO_ALIGN &&
               problem.length_read() >= LEAST_K_TO_ALIGN;
    }

    Work work(const Problem& problem, const Card& card, int64_t slices) const override {
        Work work = Candidate::work(problem, card, slices);
        if (aligns_first(problem)) work.unaligned_in = 0, work.packed = work.read;
        return work;
    }

    void plan(const Problem& problem, const Card&, int64_t, Plan& plan) const override {
        Problem solved = problem;
        Operands at;
        const auto align = [&](const char* name, Pointer& first, Lines& lines, int64_t& count) {
            const int64_t padded = ceil_div(count, 4) * 4;
            const Pointer copy = plan.allocate(name, 4 * padded * problem.k);
            const int64_t blocks = ceil_div(count, ALIGN_TILE) * ceil_div(problem.k, ALIGN_TILE);
            plan.launch({"support/align.cu", "align", ""}, blocks, 1, false)
                .strided(first, lines, count, problem.k)
                .pointer(copy)
                .int32(padded);
            first = copy, lines = {1, padded}, count = padded;
        };
        if (aligns_first(problem))
            align("aligned A", at.a, solved.a, solved.m), align("aligned B", at.b, solved.b, solved.n);
        plan.launch(Kernel{"gemm/pipelined.cu", "matMultStrided", macros.c_str()}.for_layout_of(solved), tiles(problem))
            .rows_and_columns(solved, at)
            .epilogue(problem, at);
    }
};
