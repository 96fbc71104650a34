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

// The part of an operand that starts at `first_k`, and has up to `length` elements of each line.
__device__ __forceinline__ Strided along_k(const Strided& operand, int first_k, int length) {
    return {operand.address(0, first_k), operand.row_stride, operand.col_stride, operand.rows,
            min(length, operand.cols - first_k)};
}

// One thread's patches of an operand, step after step along K.
template <bool ALONG_K>
struct PatchStream : Patch<ALONG_K> {
    const float* next;
    int lines_left;

    // Lines past the edge repeat the first ones; their sums are never stored.
    __device__ __forceinline__ PatchStream(const Strided& operand, int line, int k) {
        line = line < operand.rows ? line : 0;
        next = this->start_of(operand, line, k, 0), lines_left = operand.rows - line;
    }

    __device__ bool has_quads(const Strided& operand) const { return this->is_wide(operand, operand.rows - lines_left); }

    // Reads a patch, of which `k_left` along K lie inside the operand, and moves `depth` on.
    template <bool IN_QUADS>
    __device__ __forceinline__ void read(const Strided& operand, int k_left, int depth) {
        const float* first = next;
#pragma unroll
        for (int run = 0; run < 4; run++, first += this->stride(operand)) {
            if constexpr (IN_QUADS) {
                this->set(run, __ldg(&quad_at(first)));
            } else {
                const int count = run < (ALONG_K ? lines_left : k_left) ? (ALONG_K ? k_left : lines_left) : 0;
#pragma unroll
                for (int i = 0; i < 4; i++) this->value(run, i) = i < count ? __ldg(first + i) : 0.0f;
            }
        }
        next += ALONG_K ? depth : depth * operand.col_stride;
    }
};

// 128 x COLS sums by eight warps, each of which has 16 rows as ptx/wgmma.cuh lays them out. With ROWS_IN_PAIRS, a
// lane's two rows are neighbours. The halves go through shared memory in the layout of a granule, 32 deep.
template <int COLS, bool ROWS_ALONG_K, bool COLS_ALONG_K, bool USES_WGMMA, bool ROWS_IN_PAIRS = false>
struct FullRangeTile {
    static constexpr int ROWS = 128, THREADS = 256, DEPTH = 32, COUNT = COLS / 2;
    static constexpr int COLS_OFFSET = ROWS / 8 * GROUP_BYTES, STAGE_BYTES = COLS_OFFSET + COLS / 8 * GROUP_BYTES;
    static constexpr int BYTES = 2 * STAGE_BYTES + 16;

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

    // Clears the totals, and walks along K. Each thread takes a patch of each operand to shared memory, a step ahead, by
    // way of put(four values, their chunk). It does so when multiply(stage, meanwhile) calls `meanwhile`.
    template <class Sync, class Put, class Multiply>
    __device__ __forceinline__ void sweep(Sync sync, Put put, Multiply multiply) {
        const int own_line = threadIdx.x / 8 * 4, own_k = threadIdx.x % 8 * 4;
        PatchStream<ROWS_ALONG_K> rows(a, corner.row + own_line, own_k);
        PatchStream<COLS_ALONG_K> cols(b, corner.col + own_line % COLS, own_k);
        const bool has_quads = rows.has_quads(a) && cols.has_quads(b);
        const auto load = [&](int step) {  // one branch for both, or a warp would wait for the rows before it went on
            const int k_left = a.cols - step * DEPTH - fresh_thread() % 8 * 4;
            if (has_quads && k_left >= 4)
                rows.template read<true>(a, k_left, DEPTH), cols.template read<true>(b, k_left, DEPTH);
            else
                rows.template read<false>(a, k_left, DEPTH), cols.template read<false>(b, k_left, DEPTH);
        };
        const auto stage = [&](int step) {
            if (step * DEPTH >= a.cols) return;
            const unsigned thread = fresh_thread(), line = thread / 8 * 4;
            const unsigned row = ROWS_IN_PAIRS ? line / 16 * 16 + line % 16 / 2 : line;
            const unsigned of_rows = chunk_offset(row, thread % 8), of_cols = chunk_offset(line, thread % 8);
            char* to = memory + step % 2 * STAGE_BYTES;
#pragma unroll
            for (int i = 0; i < 4; i++)
                put(rows.values[i], to + combined(of_rows, chunk_offset(ROWS_IN_PAIRS ? i / 2 + i % 2 * 8 : i, 0)));
#pragma unroll
            for (int i = 0; i < 4 && (COLS == ROWS || line < COLS); i++)
                put(cols.values[i], to + COLS_OFFSET + combined(of_cols, chunk_offset(i, 0)));
            if constexpr (USES_WGMMA) fence_for_products();  // which would wait for the loads, if it came after them
            load(step + 1);
        };
#pragma unroll
        for (float& total : totals) total = 0;
        load(0);
        sync();  // the memory is free
        stage(0);
#pragma unroll 1
        for (int step = 0; step * DEPTH < a.cols; step++) {
            sync();  // this step's stage is full, and the other is free
            if (is_wanted)
                multiply(memory + step % 2 * STAGE_BYTES, [&] { stage(step + 1); });
            else
                stage(step + 1);
        }
    }

    // Starts adding one half of the rows times one half of the columns to `sums`, or with !adds, putting it there.
    __device__ __forceinline__ static void start_product(float (&sums)[COUNT], uint32_t rows, uint32_t cols, bool adds) {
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
                    mma_tf32(sums + 4 * j, of_a[0], of_b[0], of_b[1]), mma_tf32(sums + 4 * j, of_a[1], of_b[2], of_b[3]);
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

    // Returns the finite_rank of the largest value that this thread has split.
    template <class Sync>
    __device__ __forceinline__ uint32_t multiply_halves(Sync sync) {
        uint32_t largest = 0;
        const auto split = [&](const float (&values)[4], char* chunk) {
            float high[4], low[4];
#pragma unroll
            for (int i = 0; i < 4; i++) {  // a slightly larger lift, cut off, rounds the value and leaves an Inf as it is
                high[i] = __uint_as_float(__float_as_uint(values[i] * (LIFT + LIFT * 0x1p-11f)) & 0xffffe000);
                low[i] = fmaf(values[i], LIFT, -high[i]);
                largest = max(largest, finite_rank(values[i]));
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
            run_products(sums, cross, meanwhile);
#pragma unroll
            for (float& sum : sums) sum = isnan(sum) ? 0.0f : sum;  // an Inf's low half is NaN, and its high one suffices
            run_products(sums, [&] { start_product(sums, rows, cols, true); }, [] {});
#pragma unroll
            for (int i = 0; i < COUNT; i++) totals[i] += sums[i];
        });
        return largest;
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
                for (int r = 0; r < 2; r++) read_quads<4>(of_a[r], (const float*)(stage + chunk_offset(row + 8 * r, chunk)));
#pragma unroll
                for (int j = 0; j < COLS / 4; j++) {
                    const int offset = COLS_OFFSET + j / 2 * GROUP_BYTES + chunk_offset(col + j % 2, chunk);
                    read_quads<4>(of_b, (const float*)(stage + offset));
#pragma unroll
                    for (int e = 0; e < 8; e++) totals[j / 2 * 4 + e / 4 * 2 + j % 2] += of_a[e / 4][e % 4] * of_b[e % 4];
                }
            }
        });
    }

    // `sync` is a barrier for the eight warps.
    template <class Sync>
    __device__ __forceinline__ void compute(Sync sync) {
        constexpr int HAS_LARGE = 1, HAS_NON_FINITE = 2;
        const uint32_t largest = multiply_halves(sync);
        int found = largest >= finite_rank(SAFE_TO_LIFT) ? HAS_LARGE : 0;
#pragma unroll
        for (float& total : totals) found |= fabsf(total) <= FLT_MAX ? 0 : HAS_NON_FINITE, total *= 1 / LIFT / LIFT;

        int& of_all = *(int*)(memory + 2 * STAGE_BYTES);
        if (threadIdx.x == 0) of_all = 0;
        sync();
        if (found) atomicOr(&of_all, found);
        sync();
        if (of_all == (HAS_LARGE | HAS_NON_FINITE)) multiply_plainly(sync);
    }
};
