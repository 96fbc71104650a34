// Persistent blocks, which store one tile while they multiply the next, and share their reads of B in a cluster.
//
// In `half_specialised` the tensor cores idle at both ends of every tile: while the first boxes come, and while C is
// stored. Here a block takes tile after tile, so the producer is always ahead. A consumer only rounds its sums and goes
// on; during the next tile's first steps they leave through shared memory and TMA.
//
// ladder: place 6
// ladder: needs sm_90a
// ladder: types float16 bfloat16
// ladder: uses tensor cores
// ladder: takes strides
// ladder: ceiling half_wgmma
// ladder: tune BN 128 192 256
// ladder: tune CLUSTER 1 2
// ladder: tune STRIPE 4 8 16
#include "../include/half_boxes.cuh"
#include "../include/ptx/dependent_launch.cuh"
#include "../include/ring.cuh"
#include "../include/stripes.cuh"

#ifndef BN
#define BN 256  // columns of C per tile; half_persistent.py picks it by the size of the problem
#endif
#ifndef CLUSTER
#define CLUSTER 2  // blocks, one above the other, that share B
#endif
#ifndef STRIPE
#define STRIPE 16  // rows of tiles that are walked together
#endif

constexpr int CONSUMERS = 2, BM = CONSUMERS * BOX, BK = BOX, THREADS = (CONSUMERS + 1) * WARPGROUP;
constexpr int WARPS = CONSUMERS * WARPGROUP / WARP, BOXES = BN / BOX;
constexpr int A_BYTES = CONSUMERS * BOX_BYTES, STAGE_BYTES = A_BYTES + BOXES * BOX_BYTES;
constexpr int C_BOX_BYTES = 16 * BOX * sizeof(Half), STAGING_BYTES = WARPS * 2 * C_BOX_BYTES;  // two per warp
using Stages = Ring<192 * 1024 / STAGE_BYTES, STAGE_BYTES>;

// Calls work(top left element, whether one box covers its columns) for each tile of this block. Such narrow tiles come
// last, and every other round runs backwards, so that they fall to the blocks that have the least to do.
template <class Work>
__device__ __forceinline__ void for_each_tile(const HalfOutput& c, Work work) {
    const int rows = ceil_div(c.rows, CLUSTER * BM), cols = ceil_div(c.cols, BN),
              wide_cols = ceil_div(c.cols - BOX, BN);
    const int clusters = gridDim.x / CLUSTER, own = blockIdx.x / CLUSTER;
    for (int first = 0, turn = own; first + turn < rows * cols; first += clusters, turn = clusters - 1 - turn) {
        const int index = first + turn;
        const bool is_narrow = index >= rows * wide_cols;
        const Place tile = is_narrow ? Place{index - rows * wide_cols, wide_cols}
                                     : tile_in_stripes(index, rows, wide_cols, STRIPE / CLUSTER);
        work(Place{(tile.row * CLUSTER + int(blockIdx.x % CLUSTER)) * BM, tile.col * BN}, is_narrow);
    }
}

__device__ __forceinline__ void copy_tile(Stages& ring, const TensorMap& A, const TensorMap& B, Place corner, int boxes,
                                          int K) {
    for (int k = 0; k < K; k += BK, ring.advance()) {
        ring.wait_until_empty();
        barrier_expect(ring.full(), A_BYTES + boxes * BOX_BYTES);
        for (int i = 0; i < CONSUMERS; i++)
            BoxesOfA::load(ring.stage() + i * BOX_BYTES, A, corner.row + i * BOX, k, ring.full());
        for (int j = blockIdx.x % CLUSTER; j < boxes; j += CLUSTER)
            BoxesOfB::load_to_all(ring.stage() + A_BYTES + j * BOX_BYTES, B, corner.col + j * BOX, k, ring.full(),
                                  CLUSTER);
    }
}

// A warp's 16 rows of the last tile: rounded, and waiting to be stored.
struct Finished {
    const TensorMap& C;
    uint32_t staging;
    Place corner = {};
    int boxes = 0, buffer = 0;
    uint32_t pairs[BN / 4];

    template <int N>
    __device__ __forceinline__ void take(float* sums, const HalfOutput& c, Place tile) {
        corner = {tile.row + int(threadIdx.x / WARP) * 16, tile.col}, boxes = N / BOX;
        const int row = corner.row + threadIdx.x % WARP / 4, col = corner.col + threadIdx.x % 4 * 2;
        if (c.alpha != 1 || c.beta != 0) {
#pragma unroll
            for (int i = 0; i < N / 2; i++) sums[i] = c.result(row + i / 2 % 2 * 8, col + i / 4 * 8 + i % 2, sums[i]);
        }
#pragma unroll
        for (int i = 0; i < N / 4; i++) *(HalfPair*)&pairs[i] = rounded_pair(sums[2 * i], sums[2 * i + 1]);
    }

    // Stores the boxes from `first` up to `end`, if it has them. The loop is unrolled, since registers have no index.
    __device__ __forceinline__ void store(int first, int end) {
        const int lane = threadIdx.x % WARP, row = lane % 16;
#pragma unroll
        for (int box = 0; box < BOXES; box++) {
            if (box < first || box >= min(end, boxes)) continue;
            const uint32_t from = staging + buffer * C_BOX_BYTES;
            if (lane == 0) wait_for_stores<1>();
            __syncwarp();
#pragma unroll
            for (int i = 0; i < 4; i++)
                store_matrices(from + row * 128 + ((2 * i + lane / 16) ^ row % 8) * 16, &pairs[16 * box + 4 * i]);
            fence_for_products();  // and for TMA
            __syncwarp();
            if (lane == 0) store_box(C, corner.col + box * BOX, corner.row, from);
            buffer ^= 1;
        }
    }
};

template <int N>
__device__ __forceinline__ void multiply_tile(Stages& ring, Finished& last, const HalfOutput& c, Place corner, int K,
                                              int group) {
    const int lane = threadIdx.x % WARP, steps = ceil_div(K, BK);
    float sums[N / 2];
    uint32_t last_stage_empty = 0;
    for (int step = 0; step < steps; step++, ring.advance()) {
        ring.wait_until_full();
        start_products<N>(sums, ring.stage() + group * BOX_BYTES, ring.stage() + A_BYTES, step > 0);
        wait_for_products<1>();
        if (step > 0 && lane < CLUSTER) barrier_arrive(last_stage_empty, lane);
        last_stage_empty = ring.empty();
        if (step < BOXES) last.store(step, step + 1 < steps ? step + 1 : BOXES);
    }
    wait_for_products<0>();
    pin(sums);
    if (lane < CLUSTER) barrier_arrive(last_stage_empty, lane);
    last.take<N>(sums, c, corner);
}

// K is at least 1.
extern "C" __global__ void __launch_bounds__(THREADS, 1) __cluster_dims__(CLUSTER, 1, 1)
    matMult(const __grid_constant__ TensorMap A, const __grid_constant__ TensorMap B,
            const __grid_constant__ TensorMap C, HalfOutput c, int K) {
    extern __shared__ __align__(16) char memory[];
    Stages ring(memory + STAGING_BYTES);
    ring.init(1, CLUSTER * WARPS);
    if (threadIdx.x == THREADS - 1) prefetch_map(A), prefetch_map(B), prefetch_map(C);
    sync_cluster();
    wait_for_earlier_kernels();

    const int group = same_in_warp(threadIdx.x / WARPGROUP);
    if (group == CONSUMERS) {
        shrink_registers<24>();
        if (threadIdx.x % WARPGROUP == 0)
            for_each_tile(
                c, [&](Place corner, bool is_narrow) { copy_tile(ring, A, B, corner, is_narrow ? 1 : BOXES, K); });
    } else {
        grow_registers<240>();
        Finished last{C, ring.start - STAGING_BYTES + threadIdx.x / WARP * 2 * C_BOX_BYTES};
        for_each_tile(c, [&](Place corner, bool is_narrow) {
            if (!is_narrow) return multiply_tile<BN>(ring, last, c, corner, K, group);
            last.store(0, BOXES), last.boxes = 0;
            multiply_tile<BOX>(ring, last, c, corner, K, group);
        });
        last.store(0, BOXES);
        wait_for_stores<0>();
    }
    if (CLUSTER > 1) sync_cluster();  // a block's barriers must outlive the other block's arrivals
}

LAUNCH(matMult, Launch().block(THREADS).tile(BM, BN).shared(STAGING_BYTES + Stages::BYTES).cluster(CLUSTER));
