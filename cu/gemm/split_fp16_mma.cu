// FP32 as a high and a low FP16, multiplied on the tensor cores.
//
// `pipelined` is near the limit of the CUDA cores, and the tensor cores are ten times faster, but take FP16. So a
// first pass writes each value as two halves (split/granule.cuh), and three products stand for one:
//     a * b = high_a * high_b + (high_a * low_b + low_a * high_b) / 2^11,    but for 2^-22 of it.
// Tensor cores truncate as they add, so their sums are kept short, and the CUDA cores add those up. Where two halves
// cannot hold the data, split/guard.cuh notices, and a last pass computes that part with FP32's range.
//
// ladder: place 12
// ladder: needs sm_80
// ladder: takes strides
// ladder: takes a bias
// ladder: uses tensor cores
// ladder: ceiling split_mma
// ladder: tune BM 64 128
// ladder: tune BN 64 128
// ladder: tune STAGES 2 3
#include "../include/ptx/async_copy.cuh"
#include "../include/ptx/dependent_launch.cuh"
#include "../include/ptx/mma.cuh"
#include "../include/ptx/pin.cuh"
#include "../split/given_up.cuh"
#include "../split/runs.cuh"

#ifndef BM
#define BM 128  // rows of C per block; split_fp16_mma.py picks what fits the card
#endif
#ifndef BN
#define BN 128  // columns of C per block
#endif
#ifndef STAGES
#define STAGES 3
#endif
#ifndef COPY_TURNS
#define COPY_TURNS 4  // over which the copies of a stage are spread
#endif
#ifndef STRIPE
#define STRIPE 12  // rows of tiles that are walked together
#endif

constexpr int STRIPS = 2, WM = STRIPS * STRIP_ROWS;  // a warp's strips lie one above the other
constexpr int THREADS = (BM / WM) * (BN / STRIP_COLS) * WARP;
constexpr int A_GRANULES = BM / GRANULE, GRANULES = A_GRANULES + BN / GRANULE, STAGE_BYTES = GRANULES * GRANULE_BYTES;
constexpr int SHARED_BYTES = STAGES * STAGE_BYTES;
constexpr int SLICES = HIGH_DEPTH / 16;  // one mma is 16 deep
using WarpSums = Sums<WM, STRIP_COLS>;
static_assert(BM % GRANULE == 0 && BN % GRANULE == 0, "a tile is whole granules");

constexpr int COLUMNS = STRIP_COLS / 8, TURNS = GRANULE / HIGH_DEPTH * COLUMNS;  // a turn is 8 columns by HIGH_DEPTH

// One strip's rows of A over HIGH_DEPTH steps along K.
struct RowsOfA {
    uint32_t high[SLICES][4], low[SLICES][4];

    __device__ __forceinline__ void load(uint32_t granule, int strip, int part) {
        const int lane = threadIdx.x % WARP;
#pragma unroll
        for (int k = 0; k < SLICES; k++) {
            const uint32_t chunk =
                granule + chunk_offset(lane % 16, 2 * (part * SLICES + k) + lane / 16) + strip * 2 * GROUP_BYTES;
            load_matrices(high[k], chunk);
            load_matrices(low[k], chunk + LOW_OFFSET);
        }
    }
};

// The columns of B for one turn.
struct ColumnsOfB {
    uint32_t high[2 * SLICES], low[2 * SLICES];

    __device__ __forceinline__ void load(uint32_t granule, int turn) {
        const int lane = threadIdx.x % WARP;
        const uint32_t chunk =
            granule + chunk_offset(lane % 8, turn / COLUMNS * 2 * SLICES + lane / 8) + turn % COLUMNS * GROUP_BYTES;
        load_matrices(high, chunk);
        load_matrices(low, chunk + LOW_OFFSET);
    }
};

// Adds to the four sums from `first` on.
__device__ __forceinline__ void multiply(WarpSums& sums, const RowsOfA& a, const ColumnsOfB& b, int first) {
    float high[4] = {};
#pragma unroll
    for (int k = 0; k < SLICES; k++) {
        mma_fp16(&sums.cross[first], a.low[k], b.high[2 * k], b.high[2 * k + 1]);
        mma_fp16(high, a.high[k], b.high[2 * k], b.high[2 * k + 1]);
        mma_fp16(&sums.cross[first], a.high[k], b.low[2 * k], b.low[2 * k + 1]);
    }
#pragma unroll
    for (int e = 0; e < 4; e++) sums.add_high(first + e, high[e]);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) matMult(Packed a, Packed b, Original original) {
    extern __shared__ __align__(128) char memory[];
    const uint32_t stages = shared_address(memory);
    const Place tile =
        tile_in_stripes(blockIdx.x, ceil_div(original.c.rows, BM), ceil_div(original.c.cols, BN), STRIPE);
    const int warp = threadIdx.x / WARP;
    const int row_in_tile = warp % (BM / WM) * WM, col_in_tile = warp / (BM / WM) * STRIP_COLS;
    const Place corner = {tile.row * BM + row_in_tile, tile.col * BN + col_in_tile};

    // Granules are stored as shared memory wants them, so a few warps copy each, flat, over a step's first turns.
    constexpr int COPIERS = THREADS / (GRANULES > 2 ? 4 : 2), COPIES = GRANULE_BYTES / (16 * COPIERS);
    const int granule = threadIdx.x / COPIERS, offset = threadIdx.x % COPIERS * 16;
    const char* from = offset + (granule < A_GRANULES ? a.granule(tile.row * A_GRANULES + granule, 0)
                                                      : b.granule(tile.col * (BN / GRANULE) + granule - A_GRANULES, 0));
    const int in_stage = granule * GRANULE_BYTES + offset;
    const auto start_copies = [&](int step, uint32_t stage, int turn) {  // past the last step, that one comes again
#pragma unroll
        for (int i = 0; i < COPIES; i++)
            if (i * COPY_TURNS / COPIES == turn && (GRANULES != 3 || granule < GRANULES))
                copy_async<16>(stage + in_stage + i * COPIERS * 16, from + i * COPIERS * 16);
        if (turn == COPY_TURNS - 1 && step + 1 < a.steps) from += GRANULE_BYTES;
    };
    wait_for_earlier_kernels();
    for (int step = 0; step < STAGES - 1 && a.steps > 0; step++) {
#pragma unroll
        for (int turn = 0; turn < COPY_TURNS; turn++) start_copies(step, stages + step * STAGE_BYTES, turn);
        commit_copies();
    }
    Runs<WM, STRIP_COLS> runs(a, b, corner);
    wait_for_copies<STAGES - 2>();
    __syncthreads();

    const int a_offset = row_in_tile / 8 * GROUP_BYTES, b_offset = (BM + col_in_tile) / 8 * GROUP_BYTES;
    uint32_t stage = stages, free_stage = stages + (STAGES - 1) * STAGE_BYTES;
    RowsOfA rows[STRIPS];
    ColumnsOfB columns[2];
    if (a.steps > 0)
        rows[0].load(stage + a_offset, 0, 0), rows[1].load(stage + a_offset, 1, 0),
            columns[0].load(stage + b_offset, 0);
    WarpSums sums;
    while (runs.any_left()) {
        int step = runs.done;
        runs.begin_next(sums);
        for (; step < runs.done; step++)
#pragma unroll
            for (int turn = 0; turn < TURNS; turn++) {  // each loads the next one's operands, across the barrier too
                const int next = (turn + 1) % TURNS;
                if (next == 0) {
                    commit_copies();
                    wait_for_copies<STAGES - 2>();
                    __syncthreads();
                    free_stage = stage,
                    stage = stage == stages + (STAGES - 1) * STAGE_BYTES ? stages : stage + STAGE_BYTES;
                }
                // Left to itself, ptxas puts off the additions, and runs out of registers for the high products.
                if (next != 0) schedule_apart(a.bands, turn);
                columns[next % 2].load(stage + b_offset, next);
                start_copies(step + STAGES - 1, free_stage, turn);
#pragma unroll
                for (int i = 0; i < STRIPS; i++) {
                    multiply(sums, rows[i], columns[turn % 2], i * STRIP_SUMS + turn % COLUMNS * 4);
                    if (next % COLUMNS == 0) rows[i].load(stage + a_offset, i, next / COLUMNS);
                }
            }
    }
    wait_for_copies<0>();
    __syncthreads();  // the stages are free for other use
    store_or_give_up(sums, corner, original, (float*)(memory + warp * STRIP_BYTES));
}

LAUNCH(matMult, Launch().block(THREADS).tile(BM, BN).shared(SHARED_BYTES));
