// A tile of C with FP32's whole range, for data that FP16 cannot hold: three TF32 products on the tensor cores.
//
// TF32 has FP32's exponent, so it needs no scale and no guard, but it runs at half FP16's rate. Every value is first
// lifted, which leaves none subnormal. If that may have made a sum overflow, the tile is computed once more, in plain
// FP32.
#pragma once
#include <float.h>

#include "../include/ptx/mma.cuh"
#include "../include/ptx/more_wgmma.cuh"
#include "granule.cuh"
#include "lift.cuh"
#include "patch_queue.cuh"

// The part of an operand that starts at `first_k`, and has up to `length` elements of each line.
__device__ __forceinline__ Strided along_k(const Strided& operand, int first_k, int length) {
    return {operand.address(0, first_k), operand.row_stride, operand.col_stride, operand.rows,
            min(length, operand.cols - first_k)};
}

// 128 x COLS sums by eight warps, each of which has 16 rows as ptx/wgmma.cuh lays them out. With ROWS_IN_PAIRS, a
// lane's two rows are neighbours. The halves go through shared memory in the layout of a granule, 32 deep.
template <int COLS, bool ROWS_ALONG_K, bool COLS_ALONG_K, bool USES_WGMMA, bool ROWS_IN_PAIRS = false>
struct FullRangeTile {
    static constexpr int ROWS = 128, THREADS = 256, DEPTH = 32, COUNT = COLS / 2;
    static constexpr int COLS_OFFSET = ROWS / 8 * GROUP_BYTES, STAGE_BYTES = COLS_OFFSET + COLS / 8 * GROUP_BYTES;
    static constexpr int STAGES = USES_WGMMA ? 2 : 1;  // only wgmma leaves a warp free to fill the next
    using RowQueue = PatchQueue<ROWS_ALONG_K, 2 * ROWS, DEPTH>;
    using ColQueue = PatchQueue<COLS_ALONG_K, 2 * COLS, DEPTH>;
    static constexpr int ROW_QUEUE = STAGES * STAGE_BYTES, COL_QUEUE = ROW_QUEUE + RowQueue::BYTES;
    static constexpr int BYTES = COL_QUEUE + ColQueue::BYTES;

    char* memory;          // BYTES of shared memory, aligned to 1024
    const Strided &a, &b;  // the rows, and the columns
    Place corner;
    bool is_wanted;  // whether this warpgroup's rows are
    float totals[COUNT];

    // Orders magnitudes with Inf and NaN first: the greatest of these belongs to the largest finite value.
    __device__ static uint32_t finite_rank(float value) { return __float_as_uint(value) * 2 + (1 << 24); }

    // What follows from this is worked out again at each step, and holds no registers in between.
    __device__ static unsigned fresh_thread() {
        uint32_t thread = threadIdx.x;
        pin(thread);
        return thread;
    }

    // Clears the totals, and walks along K. Each thread takes a patch of each operand to shared memory, a step ahead,
    // by way of put(four values, their chunk). It does so when multiply(stage, meanwhile) calls `meanwhile`.
    template <class Sync, class Put, class Multiply>
    __device__ __forceinline__ void sweep(Sync sync, Put put, Multiply multiply) {
        const int steps = ceil_div(a.cols, DEPTH), own_line = threadIdx.x / 8 * 4, own_k = threadIdx.x % 8 * 4;
        const bool has_cols = COLS == ROWS || own_line < COLS;
        RowQueue rows(a, corner.row + own_line, own_k);
        ColQueue cols(b, corner.col + own_line, own_k);
        const auto ask = [&](int step) {
            if (step < steps) rows.ask(a, memory + ROW_QUEUE, step);
            if (step < steps && has_cols) cols.ask(b, memory + COL_QUEUE, step);
            commit_copies();
        };
        const auto stage = [&](int step) {
            if (step >= steps) return;
            const unsigned thread = fresh_thread(), line = thread / 8 * 4;
            const unsigned row = ROWS_IN_PAIRS ? line / 16 * 16 + line % 16 / 2 : line;
            const unsigned of_rows = chunk_offset(row, thread % 8), of_cols = chunk_offset(line, thread % 8);
            char* to = memory + step % STAGES * STAGE_BYTES;
            wait_for_copies<RowQueue::AHEAD - 1>();
            const auto of_a = rows.take(memory + ROW_QUEUE, step);
#pragma unroll
            for (int i = 0; i < 4; i++)
                put(of_a.values[i], to + combined(of_rows, chunk_offset(ROWS_IN_PAIRS ? i / 2 + i % 2 * 8 : i, 0)));
            if (has_cols) {
                const auto of_b = cols.take(memory + COL_QUEUE, step);
#pragma unroll
                for (int i = 0; i < 4; i++)
                    put(of_b.values[i], to + COLS_OFFSET + combined(of_cols, chunk_offset(i, 0)));
            }
            if constexpr (USES_WGMMA) fence_for_products();
            ask(step + RowQueue::AHEAD);
        };
#pragma unroll
        for (float& total : totals) total = 0;
        sync();  // the memory is free
        for (int step = 0; step < RowQueue::AHEAD; step++) ask(step);
        stage(0);
#pragma unroll 1
        for (int step = 0; step < steps; step++) {
            sync();  // this step's stage is full, and any other is free
            if (STAGES > 1 && is_wanted) {
                multiply(memory + step % STAGES * STAGE_BYTES, [&] { stage(step + 1); });
                continue;
            }
            if (is_wanted) multiply(memory, [] {});
            if (STAGES == 1) sync();
            stage(step + 1);
        }
    }

    // Starts adding one half of the rows times one half of the columns to `sums`, or with !adds, putting it there.
    __device__ __forceinline__ static void start_product(float (&sums)[COUNT], uint32_t rows, uint32_t cols,
                                                         bool adds) {
        const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
        if constexpr (USES_WGMMA) {
            const uint64_t of_a = operand_descriptor(same_in_warp(rows + warp / 4 * GRANULE_BYTES), GROUP_BYTES);
            const uint64_t of_b = operand_descriptor(same_in_warp(cols), GROUP_BYTES);
#pragma unroll
            for (int k = 0; k < DEPTH / 8; k++) wgmma_tf32(sums, of_a + 2 * k, of_b + 2 * k, adds || k > 0);
        } else {
#pragma unroll
            for (int i = 0; i < COUNT && !adds; i++) sums[i] = 0;
#pragma unroll
            for (int first = 0; first < 8; first += 4) {  // chunks
                uint32_t of_a[2][4], of_b[4];
                load_matrices(of_a[0], rows + chunk_offset(warp * 16 + lane % 16, first + lane / 16));
                load_matrices(of_a[1], rows + chunk_offset(warp * 16 + lane % 16, first + 2 + lane / 16));
#pragma unroll
                for (int j = 0; j < COLS / 8; j++) {
                    load_matrices(of_b, cols + j * GROUP_BYTES + chunk_offset(lane % 8, first + lane / 8));
                    mma_tf32(sums + 4 * j, of_a[0], of_b[0], of_b[1]),
                        mma_tf32(sums + 4 * j, of_a[1], of_b[2], of_b[3]);
                }
            }
        }
    }

    // Runs start(), and then meanwhile() beside the products that it has started.
    template <class Start, class Meanwhile>
    __device__ __forceinline__ static void run_products(float (&sums)[COUNT], Start start, Meanwhile meanwhile) {
        if constexpr (USES_WGMMA) pin(sums), begin_products();
        start();
        if constexpr (USES_WGMMA) commit_products();
        meanwhile();
        if constexpr (USES_WGMMA) wait_for_products<0>(), pin(sums);
    }

    // Returns whether this thread doubts the totals. At first it doubts any that is not finite. A CAREFUL sweep, which
    // is slower, gets those right that come from an Inf or a NaN, and doubts only if lifted values may have overflowed.
    template <bool CAREFUL, class Sync>
    __device__ __forceinline__ bool multiply_halves(Sync sync) {
        uint32_t largest = 0;
        const auto split = [&](const float (&values)[4], char* chunk) {
            float high[4], low[4];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                // A slightly larger lift, cut off, rounds the value and leaves an Inf as it is.
                high[i] = __uint_as_float(__float_as_uint(values[i] * (LIFT + LIFT * 0x1p-11f)) & 0xffffe000);
                low[i] = fmaf(values[i], LIFT, -high[i]);
                if (CAREFUL) largest = max(largest, finite_rank(values[i]));
            }
            quad_at((float*)chunk) = {high[0], high[1], high[2], high[3]};
            quad_at((float*)(chunk + LOW_OFFSET)) = {low[0], low[1], low[2], low[3]};
        };
        float sums[COUNT] = {};
        sweep(sync, split, [&](const char* stage, auto meanwhile) {
            const uint32_t rows = shared_address(stage), cols = rows + COLS_OFFSET;
            const auto cross = [&] {  // tensor cores truncate, so the small terms go first
                start_product(sums, rows + LOW_OFFSET, cols, false), start_product(sums, rows, cols + LOW_OFFSET, true);
            };
            const auto high = [&] { start_product(sums, rows, cols, true); };
            if constexpr (CAREFUL) {
                run_products(sums, cross, meanwhile);
                // An Inf's low half is NaN. Any number will do in its place, since the high product outweighs it.
#pragma unroll
                for (float& sum : sums) sum = fmaxf(sum, -FLT_MAX);
                run_products(sums, high, [] {});
            } else {
                run_products(sums, [&] { cross(), high(); }, meanwhile);
            }
#pragma unroll
            for (int i = 0; i < COUNT; i++) totals[i] += sums[i];
        });
        bool is_finite = true;
#pragma unroll
        for (float& total : totals) is_finite &= fabsf(total) <= FLT_MAX, total *= 1 / LIFT / LIFT;
        return CAREFUL ? largest >= finite_rank(SAFE_TO_LIFT) : !is_finite;
    }

    template <class Sync>
    __device__ __forceinline__ void multiply_plainly(Sync sync) {
        const auto copy = [](const float (&values)[4], char* chunk) {
            quad_at((float*)chunk) = {values[0], values[1], values[2], values[3]};
        };
        sweep(sync, copy, [&](const char* stage, auto meanwhile) {
            meanwhile();
            const int row = threadIdx.x / WARP * 16 + threadIdx.x % WARP / 4, col = threadIdx.x % 4 * 2;
#pragma unroll 1
            for (int chunk = 0; chunk < 8; chunk++) {
                float of_a[2][4], of_b[4];
#pragma unroll
                for (int r = 0; r < 2; r++)
                    read_quads<4>(of_a[r], (const float*)(stage + chunk_offset(row + 8 * r, chunk)));
#pragma unroll
                for (int j = 0; j < COLS / 4; j++) {
                    const int offset = COLS_OFFSET + j / 2 * GROUP_BYTES + chunk_offset(col + j % 2, chunk);
                    read_quads<4>(of_b, (const float*)(stage + offset));
#pragma unroll
                    for (int e = 0; e < 8; e++)
                        totals[j / 2 * 4 + e / 4 * 2 + j % 2] += of_a[e / 4][e % 4] * of_b[e % 4];
                }
            }
        });
    }

    // Comes after a sweep, when the queues are empty.
    template <class Sync>
    __device__ __forceinline__ bool any_doubts(bool doubts, Sync sync) {
        int& of_all = *(int*)(memory + ROW_QUEUE);
        if (threadIdx.x == 0) of_all = 0;
        sync();
        if (doubts) atomicOr(&of_all, 1);
        sync();
        return of_all;
    }

    // `sync` is a barrier for the eight warps. If an Inf is known to come, the first sweep is spared.
    template <class Sync>
    __device__ __forceinline__ void compute(bool has_infinity, Sync sync) {
        if (!has_infinity && !any_doubts(multiply_halves<false>(sync), sync)) return;
        if (any_doubts(multiply_halves<true>(sync), sync)) multiply_plainly(sync);
    }
};
