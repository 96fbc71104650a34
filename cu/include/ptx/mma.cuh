// mma.sync and ldmatrix (sm_80): a warp multiplies small matrices on the tensor cores.
//
// With g = lane / 4 and t = lane % 4, a lane's part of the 16 x 8 result is d[0], d[1] at (g, 2t) and (g, 2t + 1), and
// d[2], d[3] eight rows below them. Tensor cores truncate as they add; they do not round.
#pragma once
#include "shared.cuh"

#ifdef LADDER_EMULATOR
#include <twins/mma.h>
#else

// Four 8 x 8 matrices of halves. Lane 8i + r gives the address of row r of matrix i, and out[i] gets that matrix's
// elements (g, 2t) and (g, 2t + 1).
__device__ __forceinline__ void load_matrices(uint32_t (&out)[4], uint32_t row_address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(row_address)
                 : "memory");
}

// d += a (16 x 16 halves) * b (16 x 8). a: pairs at (g, 2t), (g + 8, 2t), (g, 2t + 8), (g + 8, 2t + 8).
// b: pairs at k = 2t and k = 2t + 8 of column g.
__device__ __forceinline__ void mma_fp16(float* d, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// d += a (16 x 8 TF32) * b (8 x 8); the low 13 bits of each value are ignored.
// a: (g, t), (g + 8, t), (g, t + 4), (g + 8, t + 4). b: k = t and k = t + 4 of column g.
__device__ __forceinline__ void mma_tf32(float* d, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#endif
