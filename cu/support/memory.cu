// What the CUDA back end does to buffers between timed runs.
#include "../include/rung.cuh"

constexpr int THREADS = 512;

// Sets *differs if any word of `a` is not the same in `b`.
extern "C" __global__ void compare_words(const unsigned* a, const unsigned* b, long long count, unsigned* differs) {
    unsigned difference = 0;
#pragma unroll 4
    for (long long i = (long long)blockIdx.x * THREADS + threadIdx.x; i < count; i += (long long)gridDim.x * THREADS)
        difference |= a[i] ^ b[i];
    if (difference) atomicOr(differs, 1u);
}

LAUNCH(compare_words, Launch().block(THREADS));

// Reads a buffer of zeros larger than the L2. Writing it would leave dirty lines for the timed kernel to evict.
extern "C" __global__ void read_zeros(uint4* zeros, long long count) {
    unsigned seen = 0;
#pragma unroll 4
    for (long long i = (long long)blockIdx.x * THREADS + threadIdx.x; i < count; i += (long long)gridDim.x * THREADS) {
        const uint4 words = zeros[i];
        seen |= words.x | words.y | words.z | words.w;
    }
    if (seen) zeros->x = 0;  // keeps the loads alive
}

LAUNCH(read_zeros, Launch().block(THREADS));
