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

using Tile = FullRangeTile<REPAIR_TILE, A_IS_ALONG_K, B_IS_ALONG_K>;
constexpr int TILE_FLOATS = REPAIR_TILE * REPAIR_TILE;
constexpr int SHORTEST_SLICE = 128, MOST_SLICES = 16;

// Whether this block is the last to have written its slice of a tile. It then sees all the others.
__device__ __forceinline__ bool is_last_slice(const Original& original, int tile, int slices) {
    __threadfence();
    __syncthreads();
    const bool is_last = __syncthreads_or(threadIdx.x == 0 && atomicAdd(&original.slices_done(tile), 1) == slices - 1);
    __threadfence();
    return is_last;
}

// `slots` has room for `slot_count` tiles. The slices are added in a fixed order, so the bits do not depend on which
// block computes what.
extern "C" __global__ void __launch_bounds__(Tile::THREADS, 1) repair(Original original, float* slots, int slot_count) {
    extern __shared__ __align__(128) char memory[];
    wait_for_earlier_kernels();
    const int tiles = original.tiles_given_up(), K = original.a.cols;
    if (tiles == 0) return;
    const int most_slices = max(min(min(int(gridDim.x), slot_count) / tiles, MOST_SLICES), 1);
    const int length = ceil_div(K, most_slices * SHORTEST_SLICE) * SHORTEST_SLICE, slices = ceil_div(K, length);

    for (int item = blockIdx.x; item < tiles * slices; item += gridDim.x) {
        const int number = original.given_up[item / slices], strips = original.strips_of(number);
        const Place corner = {number / original.tiles_across() * REPAIR_TILE,
                              number % original.tiles_across() * REPAIR_TILE};
        const auto put_quad = [&](int row, int col, const float* sums) {
            if (strips & Original::strip_bit(row, col)) original.c.put_quad(corner.row + row, corner.col + col, sums);
        };
        const int first_k = item % slices * length;
        Tile tile(memory, (strips | strips >> 8) & 0xff);
        tile.compute(along_k(original.a, first_k, length), along_k(original.b, first_k, length), corner,
                     [] { __syncthreads(); });
        if (slices == 1) {
            tile.hand_out(put_quad);
            continue;
        }
        tile.hand_out([&](int row, int col, const float* sums) {
            quad_at(slots + item * TILE_FLOATS + row * REPAIR_TILE + col) = {sums[0], sums[1], sums[2], sums[3]};
        });
        if (!is_last_slice(original, number, slices)) continue;
        for (int at = 4 * threadIdx.x; at < TILE_FLOATS; at += 4 * Tile::THREADS) {
            if (!(strips & Original::strip_bit(at / REPAIR_TILE, at))) continue;
            const float* first = slots + item / slices * slices * TILE_FLOATS + at;
            float4 quads[MOST_SLICES];
            float total[4] = {};
#pragma unroll
            for (int s = 0; s < MOST_SLICES; s++) quads[s] = s < slices ? __ldcg(&quad_at(first + s * TILE_FLOATS)) : float4{};
#pragma unroll
            for (const float4& quad : quads) total[0] += quad.x, total[1] += quad.y, total[2] += quad.z, total[3] += quad.w;
            put_quad(at / REPAIR_TILE, at % REPAIR_TILE, total);
        }
    }
}

LAUNCH(repair, Launch().block(Tile::THREADS).tile(REPAIR_TILE, REPAIR_TILE).shared(Tile::BYTES));
