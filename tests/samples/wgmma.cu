// bfloat16 x bfloat16 to float with tensor maps, an mbarrier and wgmma. The copies fill what is past an edge with zeros.
#include <cuda.h>
#include <cuda_bf16.h>

#include <cstdint>
#include <stdexcept>

constexpr int TILE = 64;
using bf16 = __nv_bfloat16;

__device__ unsigned in_shared(const void* address) { return __cvta_generic_to_shared(address); }

// Rows of 128 bytes, swizzled; eight of them lie 1024 bytes from the next eight.
__device__ uint64_t descriptor(const bf16* tile) { return in_shared(tile) / 16 | 1 << 16 | 64ull << 32 | 1ull << 62; }

__device__ void start_copy(bf16* to, const CUtensorMap* map, int col, int row, unsigned barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(in_shared(to)), "l"(map), "r"(col), "r"(row), "r"(barrier) : "memory");
}

__device__ void wait_for_phase(unsigned barrier, int parity) {
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
                 ::"r"(barrier), "r"(parity) : "memory");
}

#define EIGHT(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), \
                 "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])

__global__ void product(const __grid_constant__ CUtensorMap a_map, const __grid_constant__ CUtensorMap b_map, float* C,
                        int M, int N, int K) {
    __shared__ __align__(1024) bf16 a_tile[TILE * TILE], b_tile[TILE * TILE];
    __shared__ uint64_t landed;
    const int t = threadIdx.x, top = blockIdx.x * TILE, left = blockIdx.y * TILE;
    const unsigned barrier = in_shared(&landed);
    if (t == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier) : "memory");
    float d[32] = {};
    for (int k0 = 0; k0 < K; k0 += TILE) {
        __syncthreads();
        if (t == 0) {
            asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 16384;" ::"r"(barrier) : "memory");
            start_copy(a_tile, &a_map, k0, top, barrier);
            start_copy(b_tile, &b_map, left, k0, barrier);
        }
        wait_for_phase(barrier, k0 / TILE % 2);
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
        for (int k = 0; k < TILE; k += 16)
            asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, "
                         "%10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, "
                         "%28, %29, %30, %31}, %32, %33, 1, 1, 1, 0, 1;"
                         : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)
                         : "l"(descriptor(a_tile + k)), "l"(descriptor(b_tile + k * TILE)));
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
        asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    }
#pragma unroll
    for (int i = 0; i < 32; i++) {
        const int row = top + t / 32 * 16 + t % 32 / 4 + i / 2 % 2 * 8, col = left + i / 4 * 8 + t % 4 * 2 + i % 2;
        if (row < M && col < N) C[size_t(row) * N + col] = d[i];
    }
}

CUtensorMap map_of(const bf16* matrix, int rows, int cols) {
    CUtensorMap map;
    const cuuint64_t sizes[] = {cuuint64_t(cols), cuuint64_t(rows)}, pitch = cols * sizeof(bf16);
    const cuuint32_t box[] = {TILE, TILE}, steps[] = {1, 1};
    if (cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, (void*)matrix, sizes, &pitch, box, steps,
                               CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                               CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE))
        throw std::runtime_error("rows must be multiples of 16 bytes");
    return map;
}

void multiply(const bf16* A, const bf16* B, float* C, int M, int N, int K) {
    const dim3 grid((M + TILE - 1) / TILE, (N + TILE - 1) / TILE);
    product<<<grid, 128>>>(map_of(A, M, K), map_of(B, K, N), C, M, N, K);
}
