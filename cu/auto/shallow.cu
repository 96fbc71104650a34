// A product with a very short K, whose time is that of writing C: small tiles, so that many blocks overlap, and a
// column a lane, so that stores coalesce whether or not C's rows are aligned.
#include "../include/layout.cuh"
#include "../include/strided.cuh"

constexpr int BM = 32, BN = 128, BK = 16, THREADS = 128;
constexpr int TM = BM / (THREADS / WARP), TN = BN / WARP;

template <int LINES, bool ALONG_K>
__device__ __forceinline__ void load_tile(float (&tile)[BK][LINES + 4], const Strided& operand, int first_line,
                                          int k0) {
    constexpr int COUNT = LINES * BK / THREADS, LINE_STEP = ALONG_K ? THREADS / BK : 0,
                  K_STEP = ALONG_K ? 0 : THREADS / LINES;
    const int line = ALONG_K ? threadIdx.x / BK : threadIdx.x % LINES,
              k = ALONG_K ? threadIdx.x % BK : threadIdx.x / LINES;
    const float* first = operand.address(first_line + line, k0 + k);
    const long long step = LINE_STEP * operand.row_stride + K_STEP * operand.col_stride;
    const int lines_left = operand.rows - first_line - line, k_left = operand.cols - k0 - k;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        tile[k + i * K_STEP][line + i * LINE_STEP] =
            i * LINE_STEP < lines_left && i * K_STEP < k_left ? __ldg(first + i * step) : 0.0f;
}

// `a` holds the rows of A and `b` the columns of B.
extern "C" __global__ void __launch_bounds__(THREADS, 6) shallow(Strided a, Strided b, Output c) {
    const int K = c.alpha == 0 ? 0 : a.cols;  // A and B must not be read
    __shared__ __align__(16) float a_tile[BK][BM + 4], b_tile[BK][BN + 4];
    const Place corner = block_corner<BM, BN>(c.cols);
    const int row_in_tile = threadIdx.x / WARP * TM, lane = threadIdx.x % WARP;

    float sums[TM][TN] = {};
    for (int k0 = 0; k0 < K; k0 += BK) {
        load_tile<BM, A_IS_ALONG_K>(a_tile, a, corner.row, k0);
        load_tile<BN, B_IS_ALONG_K>(b_tile, b, corner.col, k0);
        __syncthreads();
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
#pragma unroll
    for (int e = 0; e < TM * TN; e++)
        c.put(corner.row + row_in_tile + e / TN, corner.col + lane + e % TN * WARP, sums[e / TN][e % TN]);
}

LAUNCH(shallow, Launch().block(THREADS).tile(BM, BN));
