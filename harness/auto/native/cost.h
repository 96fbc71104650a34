// The time that a candidate takes, and cuBLAS's. harness/auto/costs.py says what the fields of Work and Cost mean.
#pragma once
#include <math.h>

#include "problem.h"

struct Work {
    double blocks, waits, turns, filled, unaligned_in, unaligned_out, across, read, written, packed, parts, is_cut;
};

struct Cost {
    double launch, setup, store, turn, idle, unaligned_in, unaligned_out, across, read, written, packed, parts,
        second_pass;
};

inline double microseconds(const Work& work, const Cost& cost) {
    const double ends = cost.setup + work.filled * (cost.store + cost.unaligned_out * work.unaligned_out);
    const double loop =
        work.turns * cost.turn * (1 + cost.unaligned_in * work.unaligned_in + cost.across * work.across);
    const double busiest = work.blocks * (1 + cost.idle * work.waits) * (ends + loop);
    const double memory = cost.read * work.read + cost.written * work.written;
    const double other_passes = cost.packed * work.packed + cost.parts * work.parts + cost.second_pass * work.is_cut;
    const auto fourth = [](double value) { return value * value * (value * value); };
    return cost.launch + sqrt(sqrt(fourth(busiest) + fourth(memory))) + other_passes;  // the two mostly overlap
}

struct CublasCost {
    double launch, arithmetic, memory, member;
};

inline double cublas_microseconds(const Problem& problem, const Card& card, const CublasCost& cost) {
    const int64_t side = problem.batch > 1 ? 32 : 8;  // of its smallest tiles
    const double padded = double(ceil_div(problem.m, side) * side) * (ceil_div(problem.n, side) * side);
    const double floats = problem.a_elements() + problem.b_elements() + problem.c_elements() * (problem.beta ? 2 : 1);
    const double arithmetic = cost.arithmetic * padded * problem.batch * problem.k * card.fma_microseconds;
    const double memory = cost.memory * floats * card.read_microseconds;
    const double members = cost.member * (problem.batch - 1) / card.processors;
    return cost.launch + sqrt(arithmetic * arithmetic + memory * memory + members * members);
}

// A doubt goes cuBLAS's way. Its fit is to middling shapes, so it is also granted the best that it does on large ones:
// its top share of the FMAs, and for a vector the whole read rate.
inline bool beats_cublas(double ours, const Problem& problem, const Card& card, CublasCost cost) {
    constexpr double MARGIN = 1.1, TOP_SHARE = 0.8;
    cost.arithmetic = min(cost.arithmetic, 1 / TOP_SHARE);
    if (problem.batch == 1 && problem.shorter_side() == 1) cost.memory = 1;
    return MARGIN * ours < cublas_microseconds(problem, card, cost);
}
