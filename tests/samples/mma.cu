// half x half to float with cp.async, ldmatrix and mma.sync, in raw PTX. Its launcher takes whole tiles only.
#include <cuda_fp16.h>

#include <cassert>

constexpr int TILE = 32, STEP = 16;

__device__ unsigned in_shared(const void* address) { return __cvta_generic_to_shared(address); }

__global__ void hgemm(const half* A, const half* B, float* C, int M, int N, int K) {
    __shared__ __align__(16) half a_tile[2][TILE][STEP], b_tile[2][STEP][TILE];
    const int t = threadIdx.x, lane = t % 32, warp_row = t / 64 * 16, warp_col = t / 32 % 2 * 16;
    const size_t top = blockIdx.x * TILE, left = blockIdx.y * TILE;
    const auto start_copy = [&](int stage, size_t k0) {
        const int u = t % 64;
        const half* from = t < 64 ? &A[(top + u / 2) * K + k0 + u % 2 * 8] : &B[(k0 + u / 4) * N + left + u % 4 * 8];
        half* to = t < 64 ? &a_tile[stage][u / 2][u % 2 * 8] : &b_tile[stage][u / 4][u % 4 * 8];
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(in_shared(to)), "l"(from) : "memory");
    };
    float sums[2][4] = {};
    start_copy(0, 0);
    for (int k0 = 0; k0 < K; k0 += STEP) {
        const int stage = k0 / STEP % 2;
        asm volatile("cp.async.wait_all;" ::: "memory");
        __syncthreads();
        if (k0 + STEP < K) start_copy(1 - stage, k0 + STEP);
        unsigned a[4], b[4];
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                     : "r"(in_shared(&a_tile[stage][warp_row + lane % 16][lane / 16 * 8])));
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                     : "r"(in_shared(&b_tile[stage][lane % 16][warp_col + lane / 16 * 8])));
        for (int j = 0; j < 2; j++)
            asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
                         "{%8, %9}, {%0, %1, %2, %3};"
                         : "+f"(sums[j][0]), "+f"(sums[j][1]), "+f"(sums[j][2]), "+f"(sums[j][3])
                         : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * j]), "r"(b[2 * j + 1]));
    }
    for (int j = 0; j < 2; j++)
        for (int i = 0; i < 4; i++)
            C[(top + warp_row + lane / 4 + i / 2 * 8) * N + left + warp_col + 8 * j + lane % 4 * 2 + i % 2] = sums[j][i];
}

void multiply(const half* A, const half* B, float* C, int M, int N, int K) {
    assert(M % TILE == 0 && N % TILE == 0 && K % STEP == 0);
    hgemm<<<dim3(M / TILE, N / TILE), 128>>>(A, B, C, M, N, K);
}
