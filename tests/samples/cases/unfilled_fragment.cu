// A WMMA product of whole tiles. With FAULTY=1 its accumulator is never filled, and holds what the registers held.
#include <assert.h>
#include <cuda_fp16.h>
#include <mma.h>
#ifndef FAULTY
#define FAULTY 0
#endif
using namespace nvcuda::wmma;

__global__ void product(const half* A, const half* B, float* C, int N, int K) {
    const size_t row = blockIdx.y * 16, col = blockIdx.x * 16;
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, row_major> b;
    fragment<accumulator, 16, 16, 16, float> sums;
    if (!FAULTY) fill_fragment(sums, 0);
    int k = 0;
    do {
        load_matrix_sync(a, A + row * K + k, K), load_matrix_sync(b, B + size_t(k) * N + col, N);
        mma_sync(sums, a, b, sums);
    } while ((k += 16) < K);
    store_matrix_sync(C + row * N + col, sums, N, mem_row_major);
}

void multiply(const half* A, const half* B, float* C, int M, int N, int K) {
    assert(M % 16 == 0 && N % 16 == 0 && K % 16 == 0 && K > 0);
    product<<<dim3(N / 16, M / 16), 32>>>(A, B, C, N, K);
}
