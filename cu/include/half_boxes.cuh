// The operands of the Hopper rungs: boxes of 64 lines by 64 along K, which TMA writes and wgmma reads.
//
// An operand is a set of lines that run along K: the rows of A, or the columns of B. A box keeps the matrix's own
// order, as 64 rows of 128 bytes with the 128-byte swizzle. wgmma takes 16-bit operands in either order.
#pragma once
#include "layout.cuh"
#include "ptx/half_products.cuh"
#include "ptx/tensor_copy.cuh"

constexpr int BOX = 64, BOX_BYTES = BOX * BOX * sizeof(Half);

// ALONG_K: neighbours in memory are neighbours along K.
template <bool ALONG_K>
struct Boxes {
    __device__ static void load(uint32_t to, const TensorMap& map, int line, int k, uint32_t barrier) {
        load_box(to, map, ALONG_K ? k : line, ALONG_K ? line : k, barrier);
    }

    __device__ static void load_to_all(uint32_t to, const TensorMap& map, int line, int k, uint32_t barrier,
                                       int blocks) {
        if (blocks == 1) return load(to, map, line, k, barrier);
        load_box_to_all(to, map, ALONG_K ? k : line, ALONG_K ? line : k, barrier, blocks);
    }

    // Describes 16 steps along K, from `k`, in boxes that lie one after the other. The fields count 16-byte units.
    __device__ static uint64_t descriptor(uint32_t boxes, int k) {
        constexpr uint64_t GROUP_STRIDE = 8 * 128 / 16, BOX_STRIDE = ALONG_K ? 1 : BOX_BYTES / 16, SWIZZLE_128 = 1;
        const uint32_t start = (boxes & 0x3ffff) / 16 + k * (ALONG_K ? sizeof(Half) : 128) / 16;
        return (start + (BOX_STRIDE << 16)) | GROUP_STRIDE << 32 | SWIZZLE_128 << 62;
    }
};

using BoxesOfA = Boxes<A_IS_ALONG_K>;
using BoxesOfB = Boxes<B_IS_ALONG_K>;

// The warpgroup starts a box of A times N lines of B, as one group of products. It adds to the sums, or replaces them.
template <int N>
__device__ __forceinline__ void start_products(float* sums, uint32_t a, uint32_t b, bool accumulate = true) {
    begin_products();
#pragma unroll
    for (int k = 0; k < BOX; k += 16)
        wgmma_half<N, A_IS_ALONG_K, B_IS_ALONG_K>(sums, BoxesOfA::descriptor(a, k), BoxesOfB::descriptor(b, k),
                                                  accumulate || k > 0);
    commit_products();
}
