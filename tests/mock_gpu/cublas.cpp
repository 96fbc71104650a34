// A mock of the few cuBLAS routines that the baseline calls: plain column-major loops, with the library's checks.
#include <cuda.h>
#include <library_types.h>
#include <stdlib.h>

#include <algorithm>
#include <functional>

#include "include/cuda_fp16.h"
// After the header that declares its casts:
#include "include/cuda_bf16.h"

CUresult enqueue(CUstream stream, std::function<CUresult()> work);

namespace {

enum Status { SUCCESS = 0, NOT_INITIALIZED = 1, INVALID_VALUE = 7, NOT_SUPPORTED = 15 };
constexpr int COMPUTE_32F = 68, COMPUTE_64F = 70, NO_REDUCED_PRECISION_REDUCTION = 16;

struct Handle {
    CUstream stream;
    int math_mode;
};

template <class Sum, class In, class Out>
Status gemm(Handle* handle, int trans_a, int trans_b, int m, int n, int k, Sum alpha, const In* a, long lda,
            const In* b, long ldb, Sum beta, Out* c, long ldc) {
    if (lda < std::max(1, trans_a ? k : m) || ldb < std::max(1, trans_b ? n : k) || ldc < std::max(1, m))
        return INVALID_VALUE;
    // Unless it is told not to, cuBLAS may add up slices of K in C's type.
    const int first_slice = sizeof(Out) < sizeof(Sum) && !(handle->math_mode & NO_REDUCED_PRECISION_REDUCTION) ? k / 2 : -1;
    enqueue(handle->stream, [=] {
        for (int col = 0; col < n; col++)
            for (int row = 0; row < m; row++) {
                Sum sum = 0;
                for (int i = 0; i < k && alpha != 0; i++) {
                    sum += Sum(trans_a ? a[row * lda + i] : a[i * lda + row]) *
                           Sum(trans_b ? b[i * ldb + col] : b[col * ldb + i]);
                    if (i == first_slice) sum = Out(sum);
                }
                Out& out = c[col * ldc + row];
                out = alpha * sum + (beta == 0 ? 0 : beta * Sum(out));
            }
        return CUDA_SUCCESS;
    });
    return SUCCESS;
}

// x is a row of n elements, `incx` apart; so is y.
template <class T>
Status gemv(Handle* handle, int trans, int m, int n, T alpha, const T* a, int lda, const T* x, int incx, T beta, T* y,
            int incy) {
    if (!m || !n) return SUCCESS;
    return gemm(handle, 0, !trans, 1, trans ? n : m, trans ? m : n, alpha, x, incx, a, lda, beta, y, incy);
}

}  // namespace

extern "C" {

Status cublasCreate_v2(Handle** handle) { return *handle = new Handle{}, getenv("MOCK_GPU_cublasCreate") ? NOT_INITIALIZED : SUCCESS; }
Status cublasDestroy_v2(Handle* handle) { return delete handle, SUCCESS; }
Status cublasGetVersion_v2(Handle*, int* version) { return *version = 130000, SUCCESS; }
Status cublasSetStream_v2(Handle* handle, CUstream stream) { return handle->stream = stream, SUCCESS; }
Status cublasSetWorkspace_v2(Handle*, void*, size_t) { return SUCCESS; }
Status cublasSetMathMode(Handle* handle, int mode) { return handle->math_mode = mode, SUCCESS; }

#define ROUTINES(letter, T)                                                                                       \
    Status cublas##letter##gemm_v2(Handle* handle, int trans_a, int trans_b, int m, int n, int k, const T* alpha, \
                                   const T* a, int lda, const T* b, int ldb, const T* beta, T* c, int ldc) {      \
        if (getenv("MOCK_GPU_cublasGemm")) return NOT_SUPPORTED;                                                  \
        return gemm(handle, trans_a, trans_b, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc);                    \
    }                                                                                                             \
    Status cublas##letter##gemv_v2(Handle* handle, int trans, int m, int n, const T* alpha, const T* a, int lda,  \
                                   const T* x, int incx, const T* beta, T* y, int incy) {                         \
        return gemv(handle, trans, m, n, *alpha, a, lda, x, incx, *beta, y, incy);                                \
    }

ROUTINES(S, float)
ROUTINES(D, double)

Status cublasGemmStridedBatchedEx(Handle* handle, int trans_a, int trans_b, int m, int n, int k, const void* alpha,
                                  const void* a, cudaDataType a_type, int lda, long long a_stride, const void* b,
                                  cudaDataType b_type, int ldb, long long b_stride, const void* beta, void* c,
                                  cudaDataType c_type, int ldc, long long c_stride, int count, int compute_type,
                                  int algorithm) {
    const auto with = [&](auto sum, auto in, auto out) {
        using Sum = decltype(sum);
        using In = decltype(in);
        Status status = SUCCESS;
        for (int i = 0; i < count && status == SUCCESS; i++)
            status = gemm(handle, trans_a, trans_b, m, n, k, *(const Sum*)alpha, (const In*)a + i * a_stride, lda,
                          (const In*)b + i * b_stride, ldb, *(const Sum*)beta, (decltype(out)*)c + i * c_stride, ldc);
        return status;
    };
    const auto from = [&](auto in) { return c_type == CUDA_R_32F ? with(0.0f, in, 0.0f) : with(0.0f, in, in); };
    if (a_type != b_type || algorithm != -1) return NOT_SUPPORTED;
    if (a_type == CUDA_R_64F) return c_type == a_type && compute_type == COMPUTE_64F ? with(0.0, 0.0, 0.0) : NOT_SUPPORTED;
    if ((c_type != a_type && c_type != CUDA_R_32F) || compute_type != COMPUTE_32F) return NOT_SUPPORTED;
    return a_type == CUDA_R_16F ? from(__half{}) : a_type == CUDA_R_16BF ? from(__nv_bfloat16{}) : from(0.0f);
}

Status cublasGemmEx(Handle* handle, int trans_a, int trans_b, int m, int n, int k, const void* alpha, const void* a,
                    cudaDataType a_type, int lda, const void* b, cudaDataType b_type, int ldb, const void* beta, void* c,
                    cudaDataType c_type, int ldc, int compute_type, int algorithm) {
    return cublasGemmStridedBatchedEx(handle, trans_a, trans_b, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0, beta,
                                      c, c_type, ldc, 0, 1, compute_type, algorithm);
}
}
