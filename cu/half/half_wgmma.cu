// Hopper's two new units: TMA copies the tiles, and wgmma multiplies them where they lie.
//
// In `half_swizzled` every thread computes addresses, and every operand passes through registers. Here one thread asks
// for a whole box by its corner, and the TMA unit fetches it, swizzles it and fills its edges with zeros. Four warps, a
// warpgroup, then multiply 64 x 128 of C straight from shared memory.
//
// ladder: place 4
// ladder: needs sm_90a
// ladder: types float16 bfloat16
// ladder: uses tensor cores
// ladder: takes strides
// ladder: ceiling half_wgmma
// ladder: tune STAGES 2 3
#include "../include/half_boxes.cuh"

#ifndef STAGES
#define STAGES 2
#endif

constexpr int BM = 128, BN = 128, BK = BOX, THREADS = BM / BOX * WARPGROUP;
constexpr int A_BYTES = BM / BOX * BOX_BYTES, STAGE_BYTES = A_BYTES + BN / BOX * BOX_BYTES;

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    matMult(const __grid_constant__ TensorMap A, const __grid_constant__ TensorMap B, HalfOutput c, int K) {
    extern __shared__ __align__(16) char memory[];
    const uint32_t stages = ceil_div(shared_address(memory), 1024) * 1024;  // the swizzle repeats every 1024 bytes
    const uint32_t barriers = stages + STAGES * STAGE_BYTES;                // one per stage, to say that it is full
    if (threadIdx.x < STAGES) barrier_init(barriers + 8 * threadIdx.x, 1);
    __syncthreads();

    const Place corner = block_corner<BM, BN>(c.cols);
    const auto start_copies = [&](int step) {
        if (threadIdx.x != 0 || step * BK >= K) return;
        const uint32_t stage = stages + step % STAGES * STAGE_BYTES, barrier = barriers + step % STAGES * 8;
        barrier_expect(barrier, STAGE_BYTES);
        for (int i = 0; i < BM / BOX; i++)
            BoxesOfA::load(stage + i * BOX_BYTES, A, corner.row + i * BOX, step * BK, barrier);
        for (int j = 0; j < BN / BOX; j++)
            BoxesOfB::load(stage + A_BYTES + j * BOX_BYTES, B, corner.col + j * BOX, step * BK, barrier);
    };
    for (int step = 0; step < STAGES; step++) start_copies(step);

    const int group = same_in_warp(threadIdx.x / WARPGROUP);
    float sums[BN / 2] = {};
    for (int step = 0; step * BK < K; step++) {
        const uint32_t stage = stages + step % STAGES * STAGE_BYTES;
        barrier_wait(barriers + step % STAGES * 8, step / STAGES % 2);
        pin(sums);
        start_products<BN>(sums, stage + group * BOX_BYTES, stage + A_BYTES);
        wait_for_products<0>();
        pin(sums);
        __syncthreads();  // both warpgroups have read this stage
        start_copies(step + STAGES);
    }
    c.put_tiles<BN / 8>({corner.row + int(threadIdx.x / WARP) * 16, corner.col}, sums);
}

LAUNCH(matMult, Launch().block(THREADS).tile(BM, BN).shared(1024 + STAGES * (STAGE_BYTES + 8)));
