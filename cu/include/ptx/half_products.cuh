// The tensor-core instructions of the half-precision ladder, in its element type. mma.cuh and wgmma.cuh say which lane
// holds what.
#pragma once
#include "../half.cuh"
#include "mma.cuh"
#include "wgmma.cuh"

// Works as load_matrices does, but out[i] gets elements (2t, g) and (2t + 1, g) of matrix i.
__device__ __forceinline__ void load_matrices_transposed(uint32_t (&out)[4], uint32_t row_address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(row_address)
                 : "memory");
}

// The reverse of load_matrices (sm_90).
__device__ __forceinline__ void store_matrices(uint32_t row_address, const uint32_t* in) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row_address), "r"(in[0]),
                 "r"(in[1]), "r"(in[2]), "r"(in[3])
                 : "memory");
}

// d += a (16 x 16) * b (16 x 8), as mma_fp16.
__device__ __forceinline__ void mma_half(float (&d)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32" TWO_HALVES_IN_PTX
        ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// clang-format off
#define SUMS_8(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), \
                  "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define SUMS_32(i) SUMS_8(i), SUMS_8(i + 8), SUMS_8(i + 16), SUMS_8(i + 24)
#define NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
                 "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_64 NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
                          ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_96 NAMES_64 ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
                          ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define NAMES_128 NAMES_96 ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106" \
                           ", %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117" \
                           ", %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define WGMMA(SHAPE, NAMES, DESCRIPTORS, ACCUMULATE, TRANSPOSES, ...)                                          \
    asm volatile("{.reg .pred p; setp.ne.b32 p, " ACCUMULATE ", 0; wgmma.mma_async.sync.aligned." SHAPE ".f32" \
                 TWO_HALVES_IN_PTX " {" NAMES "}, " DESCRIPTORS ", p, 1, 1, " TRANSPOSES ";}"                  \
                 : __VA_ARGS__                                                                                 \
                 : "l"(a), "l"(b), "r"(int(accumulate)), "n"(int(!A_ALONG_K)), "n"(int(!B_ALONG_K))            \
                 : "memory")

// Starts d = a * b, or d += a * b, for 64 x 16 by 16 x N. It uses the first N / 2 of d (sm_90a).
template <int N, bool A_ALONG_K, bool B_ALONG_K>
__device__ __forceinline__ void wgmma_half(float* d, uint64_t a, uint64_t b, bool accumulate) {
    static_assert(N == 64 || N == 128 || N == 192 || N == 256, "other widths are not wrapped");
    if constexpr (N == 64)
        WGMMA("m64n64k16", NAMES_32, "%32, %33", "%34", "%35, %36", SUMS_32(0));
    else if constexpr (N == 128)
        WGMMA("m64n128k16", NAMES_64, "%64, %65", "%66", "%67, %68", SUMS_32(0), SUMS_32(32));
    else if constexpr (N == 192)
        WGMMA("m64n192k16", NAMES_96, "%96, %97", "%98", "%99, %100", SUMS_32(0), SUMS_32(32), SUMS_32(64));
    else
        WGMMA("m64n256k16", NAMES_128, "%128, %129", "%130", "%131, %132",
              SUMS_32(0), SUMS_32(32), SUMS_32(64), SUMS_32(96));
}
// clang-format on

#undef WGMMA
#undef NAMES_128
#undef NAMES_96
#undef NAMES_64
#undef NAMES_32
#undef SUMS_32
#undef SUMS_8
