// One thread's patches of an operand, step after step along K. They come by cp.async, two steps ahead, and wait in a
// part of shared memory that no other thread touches.
#pragma once
#include "../include/patch.cuh"
#include "../include/ptx/async_copy.cuh"

// For THREADS threads, and steps of DEPTH.
template <bool ALONG_K, int THREADS, int DEPTH>
struct PatchQueue {
    static constexpr int AHEAD = 2, RUN_BYTES = THREADS * sizeof(float4), BYTES = AHEAD * 4 * RUN_BYTES;
    const float* next;
    int lines_left, k_left;

    __device__ __forceinline__ PatchQueue(const Strided& operand, int line, int k)
        : next(Patch<ALONG_K>::start_of(operand, line, k, 0)),
          lines_left(operand.rows - line),
          k_left(operand.cols - k) {}

    __device__ static char* own(char* memory, int step, int run) {
        return memory + (step % AHEAD * 4 + run) * RUN_BYTES + threadIdx.x * sizeof(float4);
    }

    // Starts the copies for the next step, with zeros past the edges.
    __device__ __forceinline__ void ask(const Strided& operand, char* memory, int step) {
        const long long stride = Patch<ALONG_K>::stride(operand);
        const bool has_quads = stride % 4 == 0 && is_aligned(operand.data, 16);
        const int runs = ALONG_K ? lines_left : k_left, floats = min(max(ALONG_K ? k_left : lines_left, 0), 4);
        const uint32_t to = shared_address(own(memory, step, 0));
        if (has_quads) {
#pragma unroll
            for (int run = 0; run < 4; run++)
                copy_async<16>(to + run * RUN_BYTES, next + run * stride, run < runs ? 4 * floats : 0);
        } else {
#pragma unroll 1
            for (int run = 0; run < 4; run++)
#pragma unroll
                for (int i = 0; i < 4; i++)
                    copy_async<4>(to + run * RUN_BYTES + 4 * i, next + run * stride + i,
                                  run < runs && i < floats ? 4 : 0);
        }
        next += ALONG_K ? DEPTH : DEPTH * stride, k_left -= DEPTH;
    }

    // Comes after the wait for that step's copies.
    __device__ __forceinline__ static Patch<ALONG_K> take(char* memory, int step) {
        Patch<ALONG_K> patch;
#pragma unroll
        for (int run = 0; run < 4; run++) patch.set(run, *(const float4*)own(memory, step, run));
        return patch;
    }
};
