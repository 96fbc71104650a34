// `double_buffered` for any layout, tile and number of slices of K: the product for cards whose tensor cores are slow,
// or have no TF32. It needs nothing newer than sm_75.
#include "product.cuh"

#ifndef BM
#define BM 128  // rows of C per block
#endif
#ifndef BN
#define BN 128  // columns of C per block
#endif
#ifndef BK
#define BK 16  // depth of one step along K
#endif
#ifndef TM
#define TM 16  // rows of C a thread
#endif
#ifndef TN
#define TN 8  // columns of C a thread
#endif
#ifndef MIN_BLOCKS
#define MIN_BLOCKS 2
#endif

constexpr int THREADS = (BM / TM) * (BN / TN);
constexpr int LANE_COLS = BN / TN < 8 ? BN / TN : 8, LANE_ROWS = WARP / LANE_COLS, WM = TM * LANE_ROWS,
              WN = TN * LANE_COLS;
static_assert(BM % WM == 0 && BN % WN == 0, "warps must cover the tile");

// One thread's quads of an operand, on their way to tile[k][line]. Lines past the edge repeat the last ones, which
// spares the loop their checks; their sums are never stored.
template <int LINES, bool ALONG_K>
struct Share {
    static constexpr int ACROSS = (ALONG_K ? BK : LINES) / 4, RUNS = ALONG_K ? LINES : BK,
                         RUNS_AT_ONCE = THREADS / ACROSS;
    static constexpr int COUNT = ceil_div(RUNS, RUNS_AT_ONCE);
    using Tile = float[BK][LINES + (ALONG_K ? 4 : 0)];

    const float* from[COUNT];
    float4 quads[COUNT];
    long long k_stride;
    int lines_left;
    bool is_wide;

    __device__ static int run(int i) { return (threadIdx.x / ACROSS + i * RUNS_AT_ONCE) % RUNS; }
    __device__ static int line(int i) { return ALONG_K ? run(i) : threadIdx.x % ACROSS * 4; }
    __device__ static int depth(int i) { return ALONG_K ? threadIdx.x % ACROSS * 4 : run(i); }

    __device__ __forceinline__ Share(const Strided& operand, int first_line, int first_k) {
        k_stride = ALONG_K ? 1 : operand.col_stride;
        is_wide = ALONG_K ? operand.rows_are_aligned()
                          : operand.transposed().rows_are_aligned() &&
                                (operand.rows % 4 == 0 || first_line + LINES <= operand.rows);
        const int last = ALONG_K ? operand.rows - 1 : (operand.rows - 1) / 4 * 4;
        lines_left = operand.rows - min(first_line + line(0), last);
#pragma unroll
        for (int i = 0; i < COUNT; i++) from[i] = operand.address(min(first_line + line(i), last), first_k + depth(i));
    }

    // Reads one step, of which the first `k_left` lie inside the operand, and moves on.
    template <bool WIDE>
    __device__ __forceinline__ void load(int k_left) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const auto element = [&](int e) {
                const bool inside = ALONG_K ? depth(i) + e < k_left : depth(i) < k_left && e < lines_left;
                return inside ? __ldg(from[i] + e) : 0.0f;
            };
            quads[i] = WIDE ? __ldg(&quad_at(from[i])) : float4{element(0), element(1), element(2), element(3)};
            from[i] += BK * k_stride;
        }
    }

    __device__ __forceinline__ void store(Tile& tile) const {
        if (RUNS < RUNS_AT_ONCE && threadIdx.x >= RUNS * ACROSS) return;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const int k = depth(i), at = line(i);
            if constexpr (ALONG_K)
                tile[k][at] = quads[i].x, tile[k + 1][at] = quads[i].y, tile[k + 2][at] = quads[i].z,
                tile[k + 3][at] = quads[i].w;
            else
                quad_at(&tile[k][at]) = quads[i];
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS) tiled(Product product) {
    using OfA = Share<BM, A_IS_ALONG_K>;
    using OfB = Share<BN, B_IS_ALONG_K>;
    __shared__ __align__(16) OfA::Tile a_tiles[2];
    __shared__ __align__(16) OfB::Tile b_tiles[2];
    const Place corner = product.select_tile<BM, BN>();
    const int slice = ceil_div(ceil_div(product.a.cols, BK), gridDim.y) * BK, first_k = blockIdx.y * slice;
    const int length = min(slice, product.a.cols - first_k);

    // Lanes stand in a Z order, as in `pipelined`.
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const int lane_row = (lane >> 1 & 1) + lane / (2 * LANE_COLS) * 2,
              lane_col = (lane & 1) + lane % (2 * LANE_COLS) / 4 * 2;
    const int warp_row = warp / (BN / WN) * WM, warp_col = warp % (BN / WN) * WN;
    const int row_in_tile = warp_row + lane_row * 4, col_in_tile = warp_col + lane_col * 4;

    OfA of_a(product.a, corner.row, first_k);
    OfB of_b(product.b, corner.col, first_k);
    const auto load = [&](int k_left) {  // one branch for both, or a warp would wait for A before it asks for B
        if (of_a.is_wide && of_b.is_wide && k_left >= BK)
            of_a.load<true>(k_left), of_b.load<true>(k_left);
        else
            of_a.load<false>(k_left), of_b.load<false>(k_left);
    };
    wait_for_earlier_kernels();
    load(length);

    float sums[TM][TN] = {};
#pragma unroll 1
    for (int k_left = length, now = 0; k_left > 0; k_left -= BK, now ^= 1) {
        of_a.store(a_tiles[now]), of_b.store(b_tiles[now]);
        load(k_left - BK);
        __syncthreads();
#pragma unroll
        for (int k = 0; k < BK; k++) {
            float a_values[TM], b_values[TN];
#pragma unroll
            for (int i = 0; i < TM; i += 4) read_quads<4>(&a_values[i], &a_tiles[now][k][row_in_tile + i * LANE_ROWS]);
#pragma unroll
            for (int j = 0; j < TN; j += 4) read_quads<4>(&b_values[j], &b_tiles[now][k][col_in_tile + j * LANE_COLS]);
#pragma unroll
            for (int i = 0; i < TM; i++)
#pragma unroll
                for (int j = 0; j < TN; j++) sums[i][j] += a_values[i] * b_values[j];
        }
    }

    const Epilogue& c = product.c;
    const auto row_of = [&](int lane_row, int i) {
        return corner.row + warp_row + (i / 4 * LANE_ROWS + lane_row) * 4 + i % 4;
    };
    if (c.row_stride % 4 == 0 && is_aligned(c.data, 16)) {
#pragma unroll
        for (int i = 0; i < TM; i++)
#pragma unroll
            for (int j = 0; j < TN; j += 4)
                c.put_quad(row_of(lane_row, i), corner.col + col_in_tile + j * LANE_COLS, &sums[i][j]);
        return;
    }

    // Single floats, one quad per lane, would write each sector of C four times. So the lanes first swap their sums.
    __shared__ __align__(16) float staging[THREADS / WARP][LANE_ROWS * WN];
#pragma unroll
    for (int i = 0; i < TM; i++) {
#pragma unroll
        for (int j = 0; j < TN; j += 4)
            quad_at(&staging[warp][lane_row * WN + lane_col * 4 + j * LANE_COLS]) = {sums[i][j], sums[i][j + 1],
                                                                                     sums[i][j + 2], sums[i][j + 3]};
        __syncwarp();
        put_each<TN>(c, [&](int e) {
            const unsigned element = e * WARP + lane;
            return Element{{row_of(element / WN, i), corner.col + warp_col + int(element % WN)},
                           staging[warp][element]};
        });
        __syncwarp();
    }
}

LAUNCH(tiled, Launch().block(THREADS).tile(BM, BN));
