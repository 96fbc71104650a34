// Walks K run by run, for a warp that multiplies two packed operands.
#pragma once
#include "sums.cuh"

template <int ROWS, int COLS>
struct Runs {
    using WarpSums = Sums<ROWS, COLS>;
    const Packed &a, &b;
    Place corner;
    Run of_rows[WarpSums::OWN_ROWS],
        of_cols[WarpSums::OWN_COLS];  // fetched a run ahead, so that nothing waits for them
    int done = 0;                     // steps

    __device__ __forceinline__ Runs(const Packed& a, const Packed& b, Place corner) : a(a), b(b), corner(corner) {
        if (any_left()) fetch();
    }

    __device__ bool any_left() const { return done < a.steps; }

    __device__ __forceinline__ void fetch() {
        const int run = done / LONGEST_RUN;
#pragma unroll
        for (int r = 0; r < WarpSums::OWN_ROWS; r++)
            of_rows[r] = {__ldg(&a.run(corner.row + threadIdx.x % WARP / 4 + 8 * r, run)->bits)};
#pragma unroll
        for (int c = 0; c < WarpSums::OWN_COLS; c++)
            of_cols[c] = {__ldg(&b.run(corner.col + WarpSums::PerLine::own_column(c), run)->bits)};
    }

    // Readies the sums for the next run, and returns its steps.
    __device__ __forceinline__ int begin_next(WarpSums& sums) {
        typename WarpSums::PerLine factors;
#pragma unroll
        for (int r = 0; r < WarpSums::OWN_ROWS; r++) factors.rows[r] = sums.rows[r].take(of_rows[r]);
#pragma unroll
        for (int c = 0; c < WarpSums::OWN_COLS; c++) factors.cols[c] = sums.cols[c].take(of_cols[c]);
        if (done > 0) sums.carry_over(factors);
        const int steps = min(a.steps - done, LONGEST_RUN);
        done += steps;
        if (any_left()) fetch();
        return steps;
    }
};
