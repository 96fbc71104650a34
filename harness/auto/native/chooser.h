// Predicts the time of every candidate and cut, and takes the least. Nothing but the problem and the card goes into it.
#pragma once
#include "kernels/direct.h"
#include "kernels/gemv.h"
#include "kernels/one_pass.h"
#include "kernels/pipelined.h"
#include "kernels/shallow.h"
#include "kernels/split.h"
#include "kernels/thin.h"
#include "kernels/tiled.h"
#include "kernels/tiny.h"

template <class... Kernels>
const Candidates* listed() {
    auto* all = new Candidates;  // never freed, since other threads may still multiply while the process ends
    (Kernels::list(*all), ...);
    return all;
}

inline const Candidates& candidates() {
    static const auto* all =
        listed<Gemv, Thin, Shallow, Tiny, Tiled, Pipelined, Direct, OnePass, SplitMma, SplitWgmma>();
    return *all;
}

// harness/auto/structs.py mirrors these two.
struct Choice {
    int64_t candidate, cut;
    double microseconds;
    Work work;
};

struct Chooser {
    Card card;
    CublasCost cublas;
    const Cost* costs;  // one for each candidate

    template <class Visit>
    void for_each_choice(const Problem& problem, Visit visit) const {
        const Candidates& all = candidates();
        for (size_t index = 0; index < all.size(); index++) {
            if (!all[index]->suits(problem, card)) continue;
            for (const int64_t cut : all[index]->split_k_options(problem, card)) {
                const Work work = all[index]->work(problem, card, cut);
                visit(Choice{int64_t(index), cut, microseconds(work, costs[index]), work});
            }
        }
    }

    Choice fastest(const Problem& problem) const {
        Choice best = {0, 0, INFINITY};
        for_each_choice(problem, [&](const Choice& each) {
            if (each.microseconds < best.microseconds) best = each;
        });
        return best;
    }
};
