// The fastest that this card adds, multiplies and reads. Each kernel does nothing else.
//
// Operands are random, because zeros draw less power and so run faster than real data can.
#include <cuda_fp16.h>

#include "../include/rung.cuh"

constexpr int THREADS = 256;

__device__ float random_value(unsigned seed) {
    seed = (seed + blockIdx.x * 7919) * 2654435761u;
    return int((seed ^ seed >> 15) * 2246822519u) * 0x1p-31f;
}

__device__ uint32_t random_halves(unsigned seed) {
    const __half2 pair = __floats2half2_rn(random_value(2 * seed), random_value(2 * seed + 1));
    return *reinterpret_cast<const uint32_t*>(&pair);
}

// Every kernel declares as its tile the multiply-adds that a block does in one round, or the bytes it reads.

extern "C" __global__ void __launch_bounds__(THREADS) fma_rate(float* out, int rounds) {
    float sums[16];
    for (int i = 0; i < 16; i++) sums[i] = random_value(16 * threadIdx.x + i);
    const float factor = random_value(rounds);
    for (int round = 0; round < rounds; round++)
#pragma unroll
        for (int i = 0; i < 1024; i++) sums[i % 16] = fmaf(sums[i % 16], factor, 0.3f);
    for (int i = 1; i < 16; i++) sums[0] += sums[i];
    out[blockIdx.x * THREADS + threadIdx.x] = sums[0];
}

LAUNCH(fma_rate, Launch().block(THREADS).tile(THREADS, 1024));

extern "C" __global__ void __launch_bounds__(THREADS) read_rate(float4* data, int rounds) {
    const float4* part = data + (size_t)blockIdx.x * rounds * THREADS + threadIdx.x;
    float sum = 0;
#pragma unroll 8
    for (int round = 0; round < rounds; round++) {
        const float4 quad = __ldcs(part + round * THREADS);
        sum += quad.x + quad.y + quad.z + quad.w;
    }
    if (sum == 0.123f) data->x = sum;  // keeps the loads alive
}

LAUNCH(read_rate, Launch().block(THREADS).tile(THREADS, 16));

// What a launch costs when there is nothing to do.
extern "C" __global__ void nothing(int) {}

LAUNCH(nothing, Launch().block(WARP));

#if __CUDA_ARCH__ >= 800
#include "../include/ptx/mma.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) mma_rate(float* out, int rounds) {
    uint32_t a[2][4], b[8];
    for (int i = 0; i < 8; i++)
        a[i / 4][i % 4] = random_halves(16 * threadIdx.x + i), b[i] = random_halves(16 * threadIdx.x + 8 + i);
    float sums[8][4] = {};
    for (int round = 0; round < rounds; round++)
#pragma unroll
        for (int i = 0; i < 64; i++) mma_fp16(sums[i % 8], a[i % 2], b[i / 2 % 4 * 2], b[i / 2 % 4 * 2 + 1]);
    for (int i = 1; i < 32; i++) sums[0][0] += sums[i / 4][i % 4];
    out[blockIdx.x * THREADS + threadIdx.x] = sums[0][0];
}

LAUNCH(mma_rate, Launch().block(THREADS).tile(THREADS / WARP * 64, 16 * 8 * 16));
#endif
