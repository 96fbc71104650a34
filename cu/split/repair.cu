// The split rungs' last pass: computes the strips that the guard gave up, with FP32's whole range.
//
// On ordinary data there are none, and every block returns at once. If only a few tiles have any, their K is cut into
// slices, so that the whole card still shares the work.
//
// ladder: needs sm_80
#include "../include/layout.cuh"
#include "../include/ptx/dependent_launch.cuh"
#include "full_range.cuh"
#include "given_up.cuh"

#ifndef ON_WGMMA
#define ON_WGMMA 0
#endif

constexpr int COLS = ON_WGMMA ? 128 : 64;  // at a time. Older cards have less shared memory
using Tile = FullRangeTile<COLS, A_IS_ALONG_K, B_IS_ALONG_K, ON_WGMMA>;
constexpr int PARTS = REPAIR_TILE / COLS, ALIGNMENT = 1024;
constexpr int SHORTEST_SLICE = 128, MOST_SLICES = 16;

// Leaves this block's sums in its slot. The last block of a tile's `slices` gets them all back, added in a fixed order.
// Returns whether this is that block.
__device__ __forceinline__ bool add_slices(float (&totals)[Tile::COUNT], bool is_wanted, float* slots, int slice,
                                           int slices, int& slices_done) {
    const auto quad = [&](int slice, int i) -> float4& {
        return quad_at(slots + (slice * Tile::COUNT + i) * Tile::THREADS + 4 * threadIdx.x);
    };
#pragma unroll
    for (int i = 0; i < Tile::COUNT && is_wanted; i += 4)
        quad(slice, i) = {totals[i], totals[i + 1], totals[i + 2], totals[i + 3]};
    __threadfence();
    __syncthreads();
    if (!__syncthreads_or(threadIdx.x == 0 && atomicAdd(&slices_done, 1) == slices - 1)) return false;
    __threadfence();
#pragma unroll
    for (float& total : totals) total = 0;
#pragma unroll 2
    for (int each = 0; each < slices && is_wanted; each++)
#pragma unroll
        for (int i = 0; i < Tile::COUNT; i += 4) {
            const float4 part = __ldcg(&quad(each, i));
            totals[i] += part.x, totals[i + 1] += part.y, totals[i + 2] += part.z, totals[i + 3] += part.w;
        }
    return true;
}

// `slots` has room for `slot_count` tiles. Every tile gets the same slices, so the order of the list does not change
// the bits.
extern "C" __global__ void __launch_bounds__(Tile::THREADS, 1) repair(Original original, float* slots, int slot_count) {
    extern __shared__ __align__(16) char shared[];
    char* const memory = shared + -shared_address(shared) % ALIGNMENT;
    wait_for_earlier_kernels();
    const int parts = PARTS * original.tiles_given_up(), K = original.a.cols, warp = threadIdx.x / WARP;
    if (parts == 0) return;
    const int most_slices = max(min(min(int(gridDim.x), PARTS * slot_count) / parts, MOST_SLICES), 1);
    const int length = ceil_div(K, most_slices * SHORTEST_SLICE) * SHORTEST_SLICE, slices = ceil_div(K, length);

    for (int item = blockIdx.x; item < parts * slices; item += gridDim.x) {
        const int slice = item % slices, part = item / slices % PARTS,
                  number = original.given_up[item / slices / PARTS];
        const Place corner = {number / original.tiles_across() * REPAIR_TILE,
                              number % original.tiles_across() * REPAIR_TILE + part * COLS};
        const int strips = original.strips_of(number) >> 8 * part & (COLS == 64 ? 0xff : 0xffff);
        if (strips == 0) continue;
        const Strided a = along_k(original.a, slice * length, length), b = along_k(original.b, slice * length, length);
        Tile tile{memory, a, b, corner, (same_in_warp(strips >> warp / 4 * 4) & 0x0f0f) != 0};
        tile.compute(original.strips_of(number) & Original::INFINITY_BIT, [] { __syncthreads(); });
        if (slices > 1 && !add_slices(tile.totals, strips >> warp & 0x0101, slots + (item - slice) * Tile::ROWS * COLS,
                                      slice, slices, original.slices_done(number, part)))
            continue;
        __syncthreads();  // the stages are free for other use
#pragma unroll
        for (int s = 0; s < COLS / STRIP_COLS; s++)
            if (strips & Original::strip_bit(warp * STRIP_ROWS, s * STRIP_COLS))
                store_strip(tile.totals + s * STRIP_SUMS, {corner.row + warp * STRIP_ROWS, corner.col + s * STRIP_COLS},
                            original.c, (float*)(memory + warp * STRIP_BYTES));
    }
}

LAUNCH(repair, Launch().block(Tile::THREADS).tile(REPAIR_TILE, REPAIR_TILE).shared(ALIGNMENT + Tile::BYTES));
