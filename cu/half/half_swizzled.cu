// A pipeline of cp.async copies, into tiles that are swizzled instead of padded.
//
// In `half_mma` the tensor cores wait while a tile is copied. Here the copies run a few steps ahead, as in `pipelined`,
// and the next fragments load while the present ones are multiplied. Three padded stages would not fit in the 99 KiB
// that many cards allow. So a row's 16-byte chunks are permuted by an XOR, which spreads them over the banks for free.
//
// ladder: place 3
// ladder: needs sm_80
// ladder: types float16 bfloat16
// ladder: uses tensor cores
// ladder: ceiling half_mma
// ladder: tune BM 128 256
// ladder: tune BN 128 256
// ladder: tune STAGES 2 3 4
#include "../include/ptx/async_copy.cuh"
#include "../include/ptx/half_products.cuh"
#include "../include/stripes.cuh"

#ifndef BM
#define BM 128  // rows of C per block
#endif
#ifndef BN
#define BN 128  // columns of C per block
#endif
#ifndef STAGES
#define STAGES 3
#endif
#ifndef STRIPE
#define STRIPE 8  // rows of tiles that are walked together
#endif

constexpr int BK = 64, SLICES = BK / 16, WM = 64, WN = 64, THREADS = (BM / WM) * (BN / WN) * WARP;
constexpr int A_BYTES = BM * BK * sizeof(Half), STAGE_BYTES = A_BYTES + BK * BN * sizeof(Half);

// Where a chunk lies in a tile with rows of COLS elements. ldmatrix reads the same chunk of eight rows at once.
template <int COLS>
__device__ __forceinline__ int swizzled(int row, int chunk) {
    return row * COLS * sizeof(Half) + (chunk ^ row % 8) * 16;
}

// Starts one of PARTS parts of the ROWS x COLS tile at (top, left). cp.async cannot take unaligned rows.
template <int ROWS, int COLS, int PARTS, bool ALIGNED>
__device__ __forceinline__ void start_copies(char* tile, const HalfInput& matrix, int top, int left, int part) {
    constexpr int ACROSS = COLS / CHUNK, ROWS_AT_ONCE = THREADS / ACROSS, COPIES = ROWS / ROWS_AT_ONCE;
    const int chunk = threadIdx.x % ACROSS, col = left + chunk * CHUNK;
#pragma unroll
    for (int i = 0; i < COPIES; i++) {
        if (i * PARTS / COPIES != part) continue;
        const unsigned row = threadIdx.x / ACROSS + i * ROWS_AT_ONCE;
        char* to = tile + swizzled<COLS>(row, chunk);
        if constexpr (ALIGNED)
            copy_async<16>(shared_address(to), matrix.address(top + row, col),
                           top + row < matrix.rows && col < matrix.cols ? 16 : 0);
        else
            *(uint4*)to = matrix.chunk<false>(top + row, col);
    }
}

// A warp's operands for 16 steps along K.
struct Fragments {
    uint32_t of_a[WM / 16][4], of_b[WN / 16][4];

    __device__ __forceinline__ void load(uint32_t stage, Place in_tile, int slice) {
        const int lane = threadIdx.x % WARP;
#pragma unroll
        for (int i = 0; i < WM / 16; i++)
            load_matrices(of_a[i], stage + swizzled<BK>(lane % 16, 2 * slice + lane / 16) +
                                       (in_tile.row + 16 * i) * BK * sizeof(Half));
#pragma unroll
        for (int j = 0; j < WN / 16; j++)
            load_matrices_transposed(of_b[j], stage + A_BYTES +
                                                  swizzled<BN>(lane % 16, in_tile.col / CHUNK + 2 * j + lane / 16) +
                                                  16 * slice * BN * sizeof(Half));
    }

    __device__ __forceinline__ void multiply(float (&sums)[WM / 16][WN / 8][4]) const {
#pragma unroll
        for (int i = 0; i < WM / 16; i++)
#pragma unroll
            for (int j = 0; j < WN / 8; j++)
                mma_half(sums[i][j], of_a[i], of_b[j / 2][j % 2 * 2], of_b[j / 2][j % 2 * 2 + 1]);
    }
};

template <bool ALIGNED>
__device__ __forceinline__ void multiply(float (&sums)[WM / 16][WN / 8][4], const HalfInput& a, const HalfInput& b,
                                         Place corner, Place in_tile) {
    extern __shared__ __align__(128) char memory[];
    constexpr int PARTS = SLICES - 1;  // a stage's copies are spread over the slices ahead of the barrier
    const auto start_part = [&](int step, int stage, int part) {
        start_copies<BM, BK, PARTS, ALIGNED>(memory + stage * STAGE_BYTES, a, corner.row, step * BK, part);
        start_copies<BK, BN, PARTS, ALIGNED>(memory + stage * STAGE_BYTES + A_BYTES, b, step * BK, corner.col, part);
    };
    for (int step = 0; step < STAGES - 1; step++) {
#pragma unroll
        for (int part = 0; part < PARTS; part++) start_part(step, step, part);
        commit_copies();
    }
    wait_for_copies<STAGES - 2>();
    __syncthreads();

    Fragments fragments[2];
    fragments[0].load(shared_address(memory), in_tile, 0);
    for (int step = 0, stage = 0, free_stage = STAGES - 1; step * BK < a.cols; step++) {
#pragma unroll
        for (int slice = 0; slice < SLICES; slice++) {
            if (slice == PARTS) {  // this stage's last fragments are in registers, so the warps move on to the next
                commit_copies();
                wait_for_copies<STAGES - 2>();
                __syncthreads();
                free_stage = stage, stage = stage == STAGES - 1 ? 0 : stage + 1;
            }
            fragments[1 - slice % 2].load(shared_address(memory) + stage * STAGE_BYTES, in_tile, (slice + 1) % SLICES);
            if (slice < PARTS) start_part(step + STAGES - 1, free_stage, slice);
            fragments[slice % 2].multiply(sums);
        }
    }
    wait_for_copies<0>();
}

extern "C" __global__ void __launch_bounds__(THREADS, 256 / THREADS)
    matMult(const Half* A, const Half* B, Half* C, float alpha, float beta, int M, int N, int K) {
    if (alpha == 0) K = 0;  // A and B must not be read
    const HalfInput a{A, M, K}, b{B, K, N};
    const HalfOutput c{C, M, N, alpha, beta};
    const Place tile = tile_in_stripes(blockIdx.x, ceil_div(M, BM), ceil_div(N, BN), STRIPE);
    const int warp = threadIdx.x / WARP;
    const Place corner = {tile.row * BM, tile.col * BN}, in_tile = {warp / (BN / WN) * WM, warp % (BN / WN) * WN};

    float sums[WM / 16][WN / 8][4] = {};
    if (a.rows_are_aligned() && b.rows_are_aligned())
        multiply<true>(sums, a, b, corner, in_tile);
    else
        multiply<false>(sums, a, b, corner, in_tile);
#pragma unroll
    for (int i = 0; i < WM / 16; i++)
        c.put_tiles<WN / 8>({corner.row + in_tile.row + 16 * i, corner.col + in_tile.col}, sums[i][0]);
}

LAUNCH(matMult, Launch().block(THREADS).tile(BM, BN).shared(STAGES* STAGE_BYTES));
