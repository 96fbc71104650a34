// Stands in for cuBLAS in a user's file: enough for it to compile, and for a call to be noticed.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <library_types.h>

#include "ladder_value.h"

typedef struct cublasContext* cublasHandle_t;
typedef struct cublasLtContext* cublasLtHandle_t;
enum cublasStatus_t { CUBLAS_STATUS_SUCCESS };
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C };
enum cublasMath_t { CUBLAS_DEFAULT_MATH, CUBLAS_TENSOR_OP_MATH, CUBLAS_PEDANTIC_MATH, CUBLAS_TF32_TENSOR_OP_MATH };
enum cublasGemmAlgo_t { CUBLAS_GEMM_DEFAULT, CUBLAS_GEMM_DEFAULT_TENSOR_OP };
enum cublasComputeType_t {
    CUBLAS_COMPUTE_16F,
    CUBLAS_COMPUTE_32F,
    CUBLAS_COMPUTE_32F_FAST_16F,
    CUBLAS_COMPUTE_32F_FAST_16BF,
    CUBLAS_COMPUTE_32F_FAST_TF32,
    CUBLAS_COMPUTE_64F
};

#define LADDER_CUBLAS(name, ...)                \
    template <class... Arguments>               \
    cublasStatus_t cublas##name(Arguments...) { \
        __VA_ARGS__;                            \
    }
#define LADDER_SETS_UP(name) LADDER_CUBLAS(name, return CUBLAS_STATUS_SUCCESS)
#define LADDER_COMPUTES(name) LADDER_CUBLAS(name, ladder_unsupported("hands the work to cuBLAS"))

LADDER_SETS_UP(Create)
LADDER_SETS_UP(Destroy)
LADDER_SETS_UP(SetStream)
LADDER_SETS_UP(SetMathMode)
LADDER_COMPUTES(Sgemm)
LADDER_COMPUTES(Dgemm)
LADDER_COMPUTES(Hgemm)
LADDER_COMPUTES(GemmEx)
LADDER_COMPUTES(SgemmEx)
LADDER_COMPUTES(Sgemv)
LADDER_COMPUTES(Dgemv)
