// Warp specialisation: a producer warp copies, and two consumer warpgroups multiply a tile of 128 x 256.
//
// In `half_wgmma` the whole block stops at a barrier after every step, and the tensor cores run dry. Here the producer
// and the consumers meet only at each stage's two mbarriers, and a consumer starts its next products before the last
// have ended. The producer needs few registers and hands the rest over, which makes room for twice the sums.
//
// ladder: place 5
// ladder: needs sm_90a
// ladder: types float16 bfloat16
// ladder: uses tensor cores
// ladder: takes strides
// ladder: ceiling half_wgmma
// ladder: tune BN 128 192 256
// ladder: tune STRIPE 4 8 16
#include "../include/half_boxes.cuh"
#include "../include/ring.cuh"
#include "../include/stripes.cuh"

#ifndef BN
#define BN 256  // columns of C per block
#endif
#ifndef STRIPE
#define STRIPE 16  // rows of tiles that are walked together
#endif

constexpr int CONSUMERS = 2, BM = CONSUMERS * BOX, BK = BOX, THREADS = (CONSUMERS + 1) * WARPGROUP;
constexpr int A_BYTES = CONSUMERS * BOX_BYTES, STAGE_BYTES = A_BYTES + BN / BOX * BOX_BYTES;
using Stages = Ring<200 * 1024 / STAGE_BYTES, STAGE_BYTES>;

__device__ __forceinline__ void produce(Stages ring, const TensorMap& A, const TensorMap& B, Place corner, int K) {
    for (int k = 0; k < K; k += BK, ring.advance()) {
        ring.wait_until_empty();
        barrier_expect(ring.full(), STAGE_BYTES);
        for (int i = 0; i < CONSUMERS; i++)
            BoxesOfA::load(ring.stage() + i * BOX_BYTES, A, corner.row + i * BOX, k, ring.full());
        for (int j = 0; j < BN / BOX; j++)
            BoxesOfB::load(ring.stage() + A_BYTES + j * BOX_BYTES, B, corner.col + j * BOX, k, ring.full());
    }
}

__device__ __forceinline__ void consume(Stages ring, const HalfOutput& c, Place corner, int K, int group) {
    float sums[BN / 2] = {};
    pin(sums);
    uint32_t last_stage_empty = 0;
    for (int k = 0; k < K; k += BK, ring.advance()) {
        ring.wait_until_full();
        start_products<BN>(sums, ring.stage() + group * BOX_BYTES, ring.stage() + A_BYTES);
        wait_for_products<1>();  // those of the step before have ended, so its stage is free
        if (k > 0 && threadIdx.x % WARP == 0) barrier_arrive(last_stage_empty);
        last_stage_empty = ring.empty();
    }
    wait_for_products<0>();
    pin(sums);
    c.put_tiles<BN / 8>({corner.row + int(threadIdx.x / WARP) * 16, corner.col}, sums);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    matMult(const __grid_constant__ TensorMap A, const __grid_constant__ TensorMap B, HalfOutput c, int K) {
    extern __shared__ __align__(16) char memory[];
    const Stages ring(memory);
    ring.init(1, CONSUMERS * WARPGROUP / WARP);
    __syncthreads();

    const Place tile = tile_in_stripes(blockIdx.x, ceil_div(c.rows, BM), ceil_div(c.cols, BN), STRIPE);
    const Place corner = {tile.row * BM, tile.col * BN};
    const int group = same_in_warp(threadIdx.x / WARPGROUP);
    if (group == CONSUMERS) {
        shrink_registers<40>();
        if (threadIdx.x % WARPGROUP == 0) produce(ring, A, B, corner, K);
    } else {
        grow_registers<232>();
        consume(ring, c, corner, K, group);
    }
}

LAUNCH(matMult, Launch().block(THREADS).tile(BM, BN).shared(Stages::BYTES));
