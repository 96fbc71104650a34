// The ceiling of Hopper's own tensor instruction, from operands that stay in shared memory.
//
// ladder: needs sm_90a
#include "../include/ptx/wgmma.cuh"
#include "ceilings.cu"

extern "C" __global__ void __launch_bounds__(THREADS) wgmma_rate(float* out, int rounds) {
    constexpr int OPERAND_BYTES = 128 * 128;
    __shared__ __align__(1024) uint32_t operands[2 * OPERAND_BYTES / 4];
    for (int i = threadIdx.x; i < 2 * OPERAND_BYTES / 4; i += THREADS) operands[i] = random_halves(i);
    fence_for_products();
    __syncthreads();
    const uint64_t a = operand_descriptor(shared_address(operands) + threadIdx.x / WARPGROUP * OPERAND_BYTES / 2, 1024);
    const uint64_t b = operand_descriptor(shared_address(operands) + OPERAND_BYTES, 1024);
    float sums[64] = {};
    pin(sums);
    for (int round = 0; round < rounds; round++) {
        begin_products();
#pragma unroll
        for (int i = 0; i < 16; i++) wgmma(sums, a + i % 4 * 2, b + i % 4 * 2, true);
        commit_products();
        wait_for_products<1>();
    }
    wait_for_products<0>();
    pin(sums);
    for (int i = 1; i < 64; i++) sums[0] += sums[i];
    out[blockIdx.x * THREADS + threadIdx.x] = sums[0];
}

LAUNCH(wgmma_rate, Launch().block(THREADS).tile(THREADS / WARPGROUP * 16, 64 * 128 * 16));
