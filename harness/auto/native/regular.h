// From a call with any strides to the problem that a kernel gets. harness/library/product.py does the same for the
// other rungs and types, and makes the copies where there is no such problem.
#pragma once
#include <optional>

#include "calls.h"
#include "problem.h"

struct Matrices {
    int64_t rows, cols, batch_stride, row_stride, col_stride;

    // A stride that is never taken becomes a packed matrix's.
    static Matrices of(int64_t rows, int64_t cols, const int64_t (&strides)[3]) {
        return {rows, cols, strides[0], rows > 1 ? strides[1] : cols, cols > 1 ? strides[2] : 1};
    }

    Matrices transposed() const { return {cols, rows, batch_stride, col_stride, row_stride}; }
    bool is_row_major() const { return col_stride == 1 && row_stride >= cols; }
    bool is_column_major() const { return !is_row_major() && transposed().is_row_major(); }
    bool is_regular() const { return batch_stride >= 0 && (is_row_major() || is_column_major()); }
};

struct Regular {
    static constexpr int64_t LARGEST_DIMENSION = 1 << 30;
    Problem problem;
    bool is_flipped;  // it is C' = B' * A', so its A is the caller's B

    static std::optional<Regular> of(const Call& call) {
        int64_t members = call.members;
        if (min({members, call.m, call.n, call.k}) < 1 || max({members, call.m, call.n, call.k}) > LARGEST_DIMENSION)
            return {};
        Matrices a = Matrices::of(call.m, call.k, call.strides[0]), b = Matrices::of(call.k, call.n, call.strides[1]),
                 c = Matrices::of(call.m, call.n, call.strides[2]);

        // A batch that shares B, and whose rows of A and C follow on, is one taller product.
        const auto fold = [&] {
            const auto row_stride = [](const Matrices& x) { return x.rows == 1 ? x.batch_stride : x.row_stride; };
            const auto follows_on = [&](const Matrices& x) { return x.batch_stride == x.rows * row_stride(x); };
            if (members == 1 || b.batch_stride || !follows_on(a) || !follows_on(c) ||
                members * c.rows > LARGEST_DIMENSION)
                return;
            for (Matrices* x : {&a, &c}) x->row_stride = row_stride(*x), x->rows *= members;
            members = 1;
        };
        fold();
        const bool is_flipped = c.is_column_major() && !call.has_bias;
        if (is_flipped) std::swap(a, b), a = a.transposed(), b = b.transposed(), c = c.transposed(), fold();

        const int64_t c_span = (c.rows - 1) * c.row_stride + c.cols;
        if (members == 1) a.batch_stride = b.batch_stride = c.batch_stride = 0;
        if (!a.is_regular() || !b.is_regular() || !c.is_row_major() || (members > 1 && c.batch_stride < c_span))
            return {};
        const Lines rows = {a.row_stride, a.col_stride, a.batch_stride},
                    cols = {b.col_stride, b.row_stride, b.batch_stride};
        return Regular{{members, c.rows, c.cols, a.cols, rows, cols, c.row_stride, c.batch_stride, call.has_bias,
                        call.alpha, call.beta},
                       is_flipped};
    }
};
