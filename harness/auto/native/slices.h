// Split-K: each slice of K writes a C of its own, and a second pass adds them up.
#pragma once
#include "candidate.h"

// Calls launch(part, operands) for the product, with the alpha, beta and C that hold for it.
template <class Launch>
void in_slices(const Problem& problem, int64_t slices, Plan& plan, Launch launch) {
    if (slices == 1) return launch(problem, Operands{});
    const int64_t elements = problem.batch * problem.m * problem.n;
    Problem part = problem;
    part.alpha = problem.alpha != 0, part.beta = 0, part.has_bias = false;
    part.c_row_stride = problem.n, part.c_batch_stride = problem.m * problem.n;
    Operands at;
    at.c = plan.allocate("parts", 4 * slices * elements);
    launch(part, at);

    constexpr int64_t THREADS = 256;
    const int64_t team = slices <= 8 ? 1 : slices <= 64 ? 4 : 32;  // lanes that share an element
    plan.launch({"auto/sum_slices.cu", "sum_slices_of_batch", ""}, ceil_div(elements * team, THREADS))
        .pointer(at.c)
        .int32(slices)
        .int32(team)
        .epilogue(problem, {})
        .number(problem.c_batch_stride)
        .int32(problem.batch);
}

// A kernel of cu/auto/ that takes a Product, on a grid with the tiles along x and the slices along y.
struct BlockPerTile : Candidate {
    const std::string file = "auto/" + std::string(kernel) + ".cu";
    using Candidate::Candidate;

    virtual int64_t blocks(const Problem& problem) const { return tiles(problem) * shape.cluster; }

    void plan(const Problem& problem, const Card&, int64_t slices, Plan& plan) const override {
        const Kernel product = Kernel{file.c_str(), kernel, macros.c_str()}.for_layout_of(problem);
        in_slices(problem, slices, plan, [&](const Problem& part, const Operands& at) {
            plan.launch(product, blocks(problem), slices).product(part, at);
        });
    }

    // The numbers of slices that give each SM so many blocks.
    SplitKOptions slices_for(const Problem& problem, const Card& card,
                             std::initializer_list<int64_t> blocks_per_sm) const {
        constexpr double MOST_SLICED = 1 << 22;  // elements of C
        SplitKOptions options = SplitKOptions().add(1);
        if (problem.c_elements() > MOST_SLICED) return options;
        const int64_t per_slice = blocks(problem), most = problem.k / shape.depth;
        for (const int64_t each : blocks_per_sm)
            options.add(max<int64_t>(1, min(each * card.processors / per_slice, most)));
        return options;
    }
};
