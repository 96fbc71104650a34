// Wide streaming loads, and as many threads per row as its length needs.
//
// `gemv_warp` keeps memory busy only on many long rows. Here a short row gets a few threads, a long one a block;
// where there are too few rows to fill the card, blocks share a row and a second pass adds their sums. A thread asks
// for several float4 before it uses one, and marks them as read once, so that x stays in the cache.
//
// ladder: place 4
// ladder: ceiling read
// ladder: tune THREADS 128 256 512
// ladder: tune IN_FLIGHT 2 4 8
#include "../include/matrix.cuh"

#ifndef THREADS
#define THREADS 256
#endif
#ifndef TEAM
#define TEAM THREADS  // threads per row; gemv_vectorized.py picks it by the row's length
#endif
#ifndef IN_FLIGHT
#define IN_FLIGHT 4  // loads of A that a thread starts together
#endif

constexpr int ROWS = THREADS / TEAM;
static_assert(THREADS % TEAM == 0 && (TEAM & (TEAM - 1)) == 0, "a team is a power of two that divides the block");

// Computes one thread's share of a * x over `quads` float4 of an aligned `a`.
template <bool X_IS_ALIGNED>
__device__ __forceinline__ float dot_of_quads(const float* a, const float* x, int quads, int member) {
    float sum = 0;
    for (int first = member; first < quads; first += IN_FLIGHT * TEAM) {
        float4 a_quads[IN_FLIGHT] = {}, x_quads[IN_FLIGHT] = {};
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            const int col = 4 * (first + i * TEAM);
            if (col >= 4 * quads) continue;
            a_quads[i] = __ldcs(&quad_at(a + col));
            x_quads[i] = X_IS_ALIGNED ? quad_at(x + col) : float4{x[col], x[col + 1], x[col + 2], x[col + 3]};
        }
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            sum += a_quads[i].x * x_quads[i].x + a_quads[i].y * x_quads[i].y + a_quads[i].z * x_quads[i].z +
                   a_quads[i].w * x_quads[i].w;
    }
    return sum;
}

// Any row is a head that reaches a 16-byte boundary, whole quads, and a tail.
__device__ __forceinline__ float dot(const float* a, const float* x, int length, int member) {
    const int head = min(length, int(-(uintptr_t)a % 16 / sizeof(float))), quads = (length - head) / 4;
    float sum = is_aligned(x + head, 16) ? dot_of_quads<true>(a + head, x + head, quads, member)
                                         : dot_of_quads<false>(a + head, x + head, quads, member);
    for (int i = member; i < length - 4 * quads; i += TEAM) {
        const int col = i < head ? i : i + 4 * quads;
        sum += a[col] * x[col];
    }
    return sum;
}

// With gridDim.y > 1, each slice of the columns writes a y of its own, M further on.
extern "C" __global__ void __launch_bounds__(THREADS)
    matVec(const float* A, const float* x, float* y, float alpha, float beta, int M, int N) {
    const Input a{A, M, N};
    const int row = blockIdx.x * ROWS + threadIdx.x / TEAM, member = threadIdx.x % TEAM;
    const int width = ceil_div(N, 4 * gridDim.y) * 4, first = min(int(blockIdx.y) * width, N);

    float sum = row < M && alpha != 0 ? dot(a.address(row, first), x + first, min(width, N - first), member) : 0;
    for (int distance = min(TEAM, WARP) / 2; distance > 0; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
    if constexpr (TEAM > WARP) {
        __shared__ float warp_sums[THREADS / WARP];
        if (threadIdx.x % WARP == 0) warp_sums[threadIdx.x / WARP] = sum;
        __syncthreads();
        if (member == 0)
            for (int warp = 1; warp < TEAM / WARP; warp++) sum += warp_sums[threadIdx.x / WARP + warp];
    }
    if (member == 0) Output{y + (size_t)blockIdx.y * M, M, 1, alpha, beta}.put(row, 0, sum);
}

LAUNCH(matVec, Launch().block(THREADS).tile(ROWS, 1));
