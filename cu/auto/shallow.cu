// A product with a short K, whose time is that of writing C: small tiles, so that many blocks overlap, and a
// column per lane, so that stores coalesce whether or not C's rows are aligned.
#include "product.cuh"

#ifndef BM
#define BM 32  // rows of C per block: 16, 32 or 64
#endif
#ifndef BN
#define BN 128  // columns of C per block: 64 or 128
#endif
#ifndef BK
#define BK 16  // along K, a turn
#endif
#ifndef MIN_BLOCKS
#define MIN_BLOCKS 5
#endif

constexpr int THREADS = 128;
constexpr int TM = BM / (THREADS / WARP), TN = BN / WARP;

// One thread's share of a tile, on its way to tile[k][line]. Lanes walk the way in which elements are neighbours.
template <int LINES, bool ALONG_K>
struct Share {
    static constexpr int COUNT = LINES * BK / THREADS;
    static constexpr int LINE_STEP = ALONG_K ? THREADS / BK : 0, K_STEP = ALONG_K ? 0 : THREADS / LINES;
    int line = ALONG_K ? threadIdx.x / BK : threadIdx.x % LINES, k = ALONG_K ? threadIdx.x % BK : threadIdx.x / LINES;
    float values[COUNT];

    __device__ __forceinline__ void load(const Strided& operand, int first_line, int k0) {
        const float* next = operand.address(first_line + line, k0 + k);
        const int lines_left = operand.rows - first_line - line, k_left = operand.cols - k0 - k;
#pragma unroll
        for (int i = 0; i < COUNT; i++, next += LINE_STEP * operand.row_stride + K_STEP * operand.col_stride)
            values[i] = i * LINE_STEP < lines_left && i * K_STEP < k_left ? __ldg(next) : 0.0f;
    }

    __device__ __forceinline__ void store(float (&tile)[BK][LINES + 4]) const {
#pragma unroll
        for (int i = 0; i < COUNT; i++) tile[k + i * K_STEP][line + i * LINE_STEP] = values[i];
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS) shallow(Product product) {
    const Place corner = product.select_tile<BM, BN>();
    const Strided a = product.a, b = product.b;
    const Epilogue c = product.c;
    const int K = a.cols;
    __shared__ __align__(16) float a_tile[BK][BM + 4], b_tile[BK][BN + 4];
    const int row_in_tile = threadIdx.x / WARP * TM, lane = threadIdx.x % WARP;

    Share<BM, A_IS_ALONG_K> of_a;
    Share<BN, B_IS_ALONG_K> of_b;
    const auto load = [&](int k0) {
        if (k0 < K) of_a.load(a, corner.row, k0), of_b.load(b, corner.col, k0);
    };
    wait_for_earlier_kernels();
    load(0);

    float sums[TM][TN] = {};
    for (int k0 = 0; k0 < K; k0 += BK) {
        of_a.store(a_tile);
        of_b.store(b_tile);
        __syncthreads();
        load(k0 + BK);  // on its way while this tile is multiplied
#pragma unroll 4
        for (int k = 0; k < min(BK, K - k0); k++) {
            float a_values[TM];
            read_quads<TM>(a_values, &a_tile[k][row_in_tile]);
#pragma unroll
            for (int e = 0; e < TM * TN; e++)
                sums[e / TN][e % TN] += a_values[e / TN] * b_tile[k][lane + e % TN * WARP];
        }
        __syncthreads();
    }
    const int row = corner.row + row_in_tile, col = corner.col + lane;
    const bool is_plain = c.beta == 0 && !c.bias && row + TM <= c.rows && corner.col + BN <= c.cols;
    if (is_plain) {
#pragma unroll
        for (int e = 0; e < TM * TN; e++) c.address(row + e / TN, col)[e % TN * WARP] = c.alpha * sums[e / TN][e % TN];
    } else {
        put_each<TM * TN>(c, [&](int e) { return Element{{row + e / TN, col + e % TN * WARP}, sums[e / TN][e % TN]}; });
    }
}

LAUNCH(shallow, Launch().block(THREADS).tile(BM, BN));
