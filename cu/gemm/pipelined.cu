// A pipeline of asynchronous copies, and all else that the CUDA cores can give.
//
// `double_buffered` carries each tile through registers, and waits for shared memory after every barrier. Here
// cp.async fills a ring of stages by itself. The freed registers hold 16 x 8 sums and two sets of fragments, so
// the next fragments load, across the barrier too, while the present ones are multiplied. The loop is nearly all FMAs.
//
// ladder: place 11
// ladder: needs sm_80
// ladder: takes strides
// ladder: takes a bias
// ladder: tune BM 64 128 256
// ladder: tune BN 64 128 256
// ladder: tune BK 8 16
// ladder: tune TM 8 16
// ladder: tune TN 8 16
// ladder: tune STAGES 2 3 4
#include "../include/epilogue.cuh"
#include "../include/ptx/dependent_launch.cuh"
#include "../include/tile_copier.cuh"

#ifndef BM
#define BM 128  // rows of C per block; pipelined.py picks the tile by the size of the problem
#endif
#ifndef BN
#define BN 256  // columns of C per block
#endif
#ifndef BK
#define BK 8  // depth of one stage
#endif
#ifndef TM
#define TM 16  // rows of C per thread
#endif
#ifndef TN
#define TN 8  // columns of C per thread
#endif
#ifndef STAGES
#define STAGES 3
#endif

constexpr int LANE_ROWS = 4, LANE_COLS = 8, WM = TM * LANE_ROWS, WN = TN * LANE_COLS;
constexpr int THREADS = (BM / WM) * (BN / WN) * WARP;
constexpr int COPY_PARTS = 4;  // one part per k: all at once would fill the queue, and stall the warp
constexpr int STAGE_FLOATS = BK * (BM + 4 + BN + 4), BACK_TO_FIRST = -(STAGES - 1) * STAGE_FLOATS;
static_assert(BM % WM == 0 && BN % WN == 0, "warps must cover the tile");
static_assert(BK % 2 == 0 && STAGES >= 2, "fragments and stages both alternate");

// Finds the thread's first 4 x 4 patch. Lanes are in Z order, so that any four neighbours ask for only two quads of
// A and two of B, and shared memory serves a half-warp at once.
__device__ __forceinline__ Place place_in_tile() {
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const int lane_row = (lane >> 1 & 1) | (lane >> 3 & 2), lane_col = (lane & 1) | (lane >> 1 & 6);
    return {warp / (BN / WN) * WM + lane_row * 4, warp % (BN / WN) * WN + lane_col * 4};
}

// Goes in serpentine order, so that each FMA shares an operand with the one before, and finds it in the reuse cache.
__device__ __forceinline__ void add_outer_product(float (&sums)[TM][TN], const float* a_values, const float* b_values) {
#pragma unroll
    for (int i = 0; i < TM; i++)
#pragma unroll
        for (int turn = 0; turn < TN; turn++) {
            const int j = i % 2 == 0 ? TN - 1 - turn : turn;
            sums[i][j] += a_values[i] * b_values[j];
        }
}

// `a` holds the rows of A and `b` the columns of B, each K long.
template <class CopierA, class CopierB>
__device__ __forceinline__ void multiply(float (&sums)[TM][TN], const Strided& a, const Strided& b, Place corner) {
    extern __shared__ __align__(16) float stages[];
    const int K = a.cols, steps = ceil_div(K, BK);
    CopierA a_copier(a, corner.row, stages);
    CopierB b_copier(b, corner.col, stages + CopierA::FLOATS);

    // The one tile that may cross K goes first, so that the loop sees only whole ones.
    a_copier.start_last_tile((steps - 1) * BK, K);
    b_copier.start_last_tile((steps - 1) * BK, K);
    commit_copies();
#pragma unroll
    for (int step = 1; step < STAGES - 1; step++) {
        a_copier.template start_part<1>(0, STAGE_FLOATS, step < steps);
        b_copier.template start_part<1>(0, STAGE_FLOATS, step < steps);
        commit_copies();
    }

    const Place place = place_in_tile();
    const float *a_line = stages + place.row, *b_line = stages + CopierA::FLOATS + place.col;
    float a_values[2][TM] = {}, b_values[2][TN] = {};
#pragma unroll 1
    for (int left = steps, stage = 0; left > 0; left--) {
        wait_for_copies<STAGES - 2>();
        __syncthreads();  // this stage is full, and the one before it is free
#pragma unroll
        for (int k = 0; k < BK; k++) {
#pragma unroll
            for (int i = 0; i < TM; i += 4)
                read_quads<4>(&a_values[k % 2][i], a_line + k * CopierA::STRIDE + i * LANE_ROWS);
#pragma unroll
            for (int j = 0; j < TN; j += 4)
                read_quads<4>(&b_values[k % 2][j], b_line + k * CopierB::STRIDE + j * LANE_COLS);
            if (k > 0) {  // into the stage before this one
                a_copier.template start_part<COPY_PARTS>(k - 1, stage == 1 ? BACK_TO_FIRST : STAGE_FLOATS,
                                                         left >= STAGES);
                b_copier.template start_part<COPY_PARTS>(k - 1, stage == 1 ? BACK_TO_FIRST : STAGE_FLOATS,
                                                         left >= STAGES);
            }
            add_outer_product(sums, a_values[1 - k % 2], b_values[1 - k % 2]);  // those of the k before
        }
        commit_copies();
        stage = stage == STAGES - 1 ? 0 : stage + 1;
        const int hop = stage == 0 ? BACK_TO_FIRST : STAGE_FLOATS;
        a_line += hop, b_line += hop;
    }
    add_outer_product(sums, a_values[1], b_values[1]);
}

// Computes one tile of C, in any layout, and hands it to put_quad(row, col, sums).
template <bool A_ALONG_K, bool B_ALONG_K, class Put>
__device__ __forceinline__ void compute_tile(const Strided& a, const Strided& b, Place corner, Put put_quad) {
    constexpr int A_WIDTH = A_ALONG_K ? 1 : 4, B_WIDTH = B_ALONG_K ? 1 : 4;
    const auto in_quads = [](const Strided& lines) {
        return lines.rows % 4 == 0 && lines.transposed().rows_are_aligned();
    };

    float sums[TM][TN] = {};
    if (a.cols > 0) {
        if ((A_ALONG_K || in_quads(a)) && (B_ALONG_K || in_quads(b)))
            multiply<TileCopier<BM, BK, THREADS, A_ALONG_K, A_WIDTH>, TileCopier<BN, BK, THREADS, B_ALONG_K, B_WIDTH>>(
                sums, a, b, corner);
        else
            multiply<TileCopier<BM, BK, THREADS, A_ALONG_K, 1>, TileCopier<BN, BK, THREADS, B_ALONG_K, 1>>(sums, a, b,
                                                                                                           corner);
    }
    const Place place = place_in_tile();
#pragma unroll
    for (int i = 0; i < TM; i++) {
        const int row = corner.row + place.row + i / 4 * 4 * LANE_ROWS + i % 4;
#pragma unroll
        for (int j = 0; j < TN; j += 4) put_quad(row, corner.col + place.col + j * LANE_COLS, &sums[i][j]);
    }
}

constexpr Launch TILE_LAUNCH = Launch().block(THREADS).tile(BM, BN).shared(STAGES * STAGE_FLOATS * sizeof(float));

#ifdef A_IS_ALONG_K
// This entry takes a bias, and any layout, which the two macros give.
extern "C" __global__ void __launch_bounds__(THREADS, 1) matMultStrided(Strided a, Strided b, Epilogue c) {
    wait_for_earlier_kernels();
    if (c.alpha == 0) a.cols = 0;  // A and B must not be read
    compute_tile<A_IS_ALONG_K, B_IS_ALONG_K>(a, b, block_corner<BM, BN>(c.cols),
                                             [&](int row, int col, const float* sums) { c.put_quad(row, col, sums); });
}

LAUNCH(matMultStrided, TILE_LAUNCH);
#else
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    matMult(const float* A, const float* B, float* C, float alpha, float beta, int M, int N, int K) {
    const int depth = alpha == 0 ? 0 : K;  // A and B must not be read
    const Output c{C, M, N, alpha, beta};
    compute_tile<true, false>({A, K, 1, M, depth}, {B, 1, N, N, depth}, block_corner<BM, BN>(N),
                              [&](int row, int col, const float* sums) { c.put_quad(row, col, sums); });
}

LAUNCH(matMult, TILE_LAUNCH);
#endif
