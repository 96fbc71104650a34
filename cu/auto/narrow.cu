// `direct` on Hopper's wgmma, for a C with one side of a few dozen to a few hundred.
//
// The large operand goes from memory to registers, is split there, and is multiplied from there. Only the small one
// passes through shared memory. A block's two warpgroups share K and never wait for each other, so one splits while
// the other multiplies.
//
// ladder: needs sm_90a
#include "../include/ptx/bulk_copy.cuh"
#include "../include/ptx/wgmma.cuh"
#include "in_registers.cuh"
#include "panel.cuh"

#ifndef SMALL
#define SMALL 64  // lines of the small operand a block: 32 or 64
#endif
#ifndef LARGE_IS_A
#define LARGE_IS_A 0
#endif

constexpr int AHEAD = 2;  // turns by which the L2 is asked earlier than the registers
constexpr int LARGE = 128, GROUPS = 2, THREADS = GROUPS * WARPGROUP, GROUP_WARPS = WARPGROUP / WARP;
constexpr int TURN = 2 * STEP;                            // 32 floats, the 128 bytes of a swizzled line
constexpr int SMALL_PANELS = SMALL / 32;                  // that a warp splits each turn
constexpr int HALF_BYTES = SMALL * TURN * sizeof(float);  // the small operand's highs, or its lows
constexpr int GROUP_BYTES = 4 * HALF_BYTES;               // both, twice; at the end, the group's sums
static_assert(SMALL == 32 || SMALL == 64, "the widths that wgmma.cuh wraps");

constexpr bool LARGE_ALONG_K = LARGE_IS_A ? A_IS_ALONG_K : B_IS_ALONG_K;
using LargeReader = PanelReader<LARGE / GROUP_WARPS, LARGE_ALONG_K>;
using SmallReader = PanelReader<16, LARGE_IS_A ? B_IS_ALONG_K : A_IS_ALONG_K>;

// Stores a panel of the small operand for wgmma, with k in the order in which the large operand's lanes hold it.
__device__ __forceinline__ void store_split(const SmallReader::Panel& panel, char* lines, int half_of_turn,
                                            Splitter& splitter) {
    const int g = threadIdx.x % WARP / 4, t = threadIdx.x % 4;
#pragma unroll
    for (int e = 0; e < 8; e++) {
        uint32_t* high = (uint32_t*)(lines + (e / 4 * 8 + g) * 128 + ((half_of_turn * 4 + e % 4) ^ g) * 16) + t;
        uint32_t halves[2];
        splitter.split(panel[e / 4][e % 4], halves[0], halves[1]);
        high[0] = halves[0], high[HALF_BYTES / sizeof *high] = halves[1];
    }
}

// 64 lines of the large operand times the small one, over one turn. The small terms go first.
__device__ __forceinline__ void multiply(float (&part)[SMALL / 2], uint32_t (&high)[4][4], uint32_t (&low)[4][4],
                                         uint32_t small) {
    const uint64_t small_high = operand_descriptor(small, 1024), small_low = small_high + (HALF_BYTES >> 4);
    begin_products();
#pragma unroll
    for (int k = 0; k < 4; k++) {
        wgmma_tf32(part, low[k], small_high + 2 * k, k > 0);
        wgmma_tf32(part, high[k], small_low + 2 * k, true);
    }
#pragma unroll
    for (int k = 0; k < 4; k++) wgmma_tf32(part, high[k], small_high + 2 * k, true);
    commit_products();
    wait_for_products<0>();
    pin(part);
}

// `a` holds the rows of A and `b` the columns of B.
extern "C" __global__ void __launch_bounds__(THREADS, 1) narrow(Strided a, Strided b, Output c) {
    if (c.alpha == 0) a.cols = 0;  // A and B must not be read
    const Strided large = LARGE_IS_A ? a : b, small = LARGE_IS_A ? b : a;
    const int group = same_in_warp(threadIdx.x / WARPGROUP);
    const int warp = threadIdx.x % WARPGROUP / WARP, lane = threadIdx.x % WARP;

    extern __shared__ char memory[];
    char* const aligned = memory + -shared_address(memory) % 1024;  // the swizzle repeats every 1024 bytes
    const uint32_t stored = shared_address(aligned) + GROUPS * GROUP_BYTES + 8 * group;
    if (threadIdx.x % WARPGROUP == 0) barrier_init(stored, WARPGROUP);

    // Blocks that read the same lines of the large operand run together.
    const Place tile = block_corner<LARGE, SMALL>(small.rows);
    const int first_large = tile.row + warp * (LARGE / GROUP_WARPS);
    const int small_lines = warp % (SMALL / 16) * 16, small_half = warp / (SMALL / 16);
    const Turns<TURN, GROUPS> turns(group);
    LargeReader large_reader(large, first_large, turns.first);
    SmallReader small_reader(small, tile.col + small_lines, turns.first + small_half * STEP);
    LargeReader::Panel large_panels[2];
    SmallReader::Panel small_panels[SMALL_PANELS];
    const auto read = [&](int k_left) {
        if (k_left <= 0) return;
        large_reader.read(large_panels, k_left, turns.step);
        small_reader.read(small_panels, k_left - small_half * STEP, turns.step);
        const int k = a.cols - k_left + AHEAD * turns.step + (LARGE_ALONG_K ? 0 : lane);
        const int line = first_large + (LARGE_ALONG_K ? lane : 0);
        if (k < a.cols && line < large.rows) prefetch(large.address(line, k));
    };
    read(a.cols - turns.first);
    __syncthreads();

    // A lane's sums are 4 x 4 patches, so they lie in quads whichever operand is A.
    float sums[LARGE_IS_A ? 4 : SMALL / 4][LARGE_IS_A ? SMALL / 4 : 4] = {};
    Splitter splitter;
#pragma unroll 1
    for (int k_left = a.cols - turns.first, parity = 0; k_left > 0; k_left -= turns.step, parity ^= 1) {
        char* buffer = aligned + group * GROUP_BYTES + parity * 2 * HALF_BYTES;
#pragma unroll
        for (int p = 0; p < SMALL_PANELS; p++)
            store_split(small_panels[p], buffer + small_lines * 128, small_half + p, splitter);
        fence_for_products();
        barrier_arrive(stored);

        uint32_t high[2][4][4], low[2][4][4];  // [64 lines][8 along K][register]
#pragma unroll
        for (int e = 0; e < 32; e++) {
            const int half = e / 16, k = e / 4 % 4, r = e % 4;
            splitter.split(large_panels[k / 2][2 * half + r % 2][k % 2 * 2 + r / 2], high[half][k][r], low[half][k][r]);
        }
        pin(splitter.smallest);
        read(k_left - turns.step);
        barrier_wait(stored, parity);
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float part[SMALL / 2];
            multiply(part, high[half], low[half], shared_address(buffer));
#pragma unroll
            for (int i = 0; i < SMALL / 2; i++) {
                const int of_large = 2 * half + i / 2 % 2, of_small = i / 8 * 4 + i % 2 * 2 + i / 4 % 2;
                sums[LARGE_IS_A ? of_large : of_small][LARGE_IS_A ? of_small : of_large] += part[i];
            }
        }
    }
    finish_block<GROUP_WARPS>(sums, splitter, turns, a, b, c, (float4*)aligned, [&](int i, int j) {
        const int of_large = LARGE_IS_A ? i : j, of_small = LARGE_IS_A ? j : i;
        const int large_line = first_large + lane / 4 * 4 + of_large;
        const int small_line = tile.col + of_small / 4 * 16 + lane % 4 * 4 + of_small % 4;
        return LARGE_IS_A ? Place{large_line, small_line} : Place{small_line, large_line};
    });
}

LAUNCH(narrow, Launch()
                   .block(THREADS)
                   .tile(LARGE_IS_A ? LARGE : SMALL, LARGE_IS_A ? SMALL : LARGE)
                   .shared(1024 + GROUPS * (GROUP_BYTES + 8)));
