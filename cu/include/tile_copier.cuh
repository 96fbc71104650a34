// One thread's share of the cp.async copies that bring an operand into shared memory, a tile at a time.
//
// An operand is a set of lines that run along K: the rows of A, or the columns of B. Its tile is stored as
// tile[k][line]. Lines past the edge repeat the last one, which spares the loop all checks; their sums are never
// stored.
#pragma once
#include "ptx/async_copy.cuh"
#include "strided.cuh"

// ALONG_K: neighbours in memory are neighbours along K, so the copies transpose, and must move one float each.
// WIDTH: floats per copy; 4 needs aligned quads of lines.
template <int LINES, int DEPTH, int THREADS, bool ALONG_K, int WIDTH>
struct TileCopier {
    static constexpr int STRIDE =
        LINES + (ALONG_K ? 4 : 0);  // the padding spreads a warp's 8 x 4 floats over all banks
    static constexpr int FLOATS = DEPTH * STRIDE, COPIES = LINES * DEPTH / WIDTH / THREADS;

    // The patch of the tile that the block covers with one copy per thread.
    static constexpr int PATCH_LINES = ALONG_K ? THREADS / 8 : LINES < THREADS * WIDTH ? LINES : THREADS * WIDTH;
    static constexpr int PATCH_DEPTH = THREADS * WIDTH / PATCH_LINES, PATCHES_ACROSS = LINES / PATCH_LINES;
    static_assert(WIDTH == 1 || !ALONG_K, "a wide copy cannot transpose");
    static_assert(LINES % PATCH_LINES == 0 && DEPTH % PATCH_DEPTH == 0 && PATCH_LINES * PATCH_DEPTH == THREADS * WIDTH,
                  "the threads must share the tile evenly");

    const float* from[PATCHES_ACROSS];
    long long k_stride;
    int first_k;
    uint32_t to;

    __device__ __forceinline__ TileCopier(const Strided& operand, int first_line, const float* tile) {
        const int line = ALONG_K ? threadIdx.x / 8 : threadIdx.x * WIDTH % PATCH_LINES;
        first_k = ALONG_K ? threadIdx.x % 8 : threadIdx.x * WIDTH / PATCH_LINES;
        k_stride = ALONG_K ? 1 : operand.col_stride;
        to = shared_address(tile + first_k * STRIDE + line);
#pragma unroll
        for (int i = 0; i < PATCHES_ACROSS; i++)
            from[i] = operand.address(min(first_line + line + i * PATCH_LINES, operand.rows - WIDTH), first_k);
    }

    __device__ static constexpr int depth_of(int copy) { return copy / PATCHES_ACROSS * PATCH_DEPTH; }

    __device__ uint32_t target(int copy) const {
        return to + sizeof(float) * (depth_of(copy) * STRIDE + copy % PATCHES_ACROSS * PATCH_LINES);
    }

    // Starts the tile that begins at k0 and may cross K, beyond which it holds zeros.
    __device__ __forceinline__ void start_last_tile(int k0, int K) {
#pragma unroll
        for (int copy = 0; copy < COPIES; copy++) {
            const int k = k0 + first_k + depth_of(copy);
            const float* source = from[copy % PATCHES_ACROSS] + (min(k, K - 1) - first_k) * k_stride;
            copy_async<4 * WIDTH>(target(copy), source, k < K ? 4 * WIDTH : 0);
        }
#pragma unroll
        for (const float*& source : from)
            source -= (ALONG_K ? DEPTH : PATCH_DEPTH) * k_stride;  // start_part steps first
    }

    // Starts one of PARTS parts of the next whole tile. It lies `hop` floats past the tile before it.
    template <int PARTS>
    __device__ __forceinline__ void start_part(int part, int hop, bool wanted) {
        if (part == 0) to += sizeof(float) * hop;
#pragma unroll
        for (int copy = 0; copy < COPIES; copy++) {
            if (copy * PARTS / COPIES != part) continue;
            const float*& source = from[copy % PATCHES_ACROSS];
            source += ALONG_K ? (depth_of(copy) == 0 ? DEPTH : 0) : PATCH_DEPTH * k_stride;
            if (wanted) copy_async<4 * WIDTH>(target(copy), source + (ALONG_K ? depth_of(copy) : 0));
        }
    }
};
