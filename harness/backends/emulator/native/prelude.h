// CUDA C++ for the host compiler. This comes before every emulated source, as cuda_runtime.h does under nvcc.
// `__global__`, `__device__`, `__host__` and `__shared__` are not macros: harness/backends/emulator/rewrite.py replaces
// them.
#pragma once
#define LADDER_EMULATOR 1

#define _GLIBCXX_BITS_SPECFUN_H  // Bessel functions and the like, which are a third of the time to read these headers

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

// The oldest architecture that CUDA 13 builds for, so that a file takes its path without PTX if it has one.
#define __CUDACC__ 1
#define __CUDA_ARCH__ 750

// Before version 16, clang leaves a struct's copy to the sanitizer's own memcpy.
#if defined(LADDER_INSTRUMENTED) && defined(__ELF__) && defined(__clang__) && __clang_major__ < 16
asm(".set memcpy, __tsan_memcpy; .set memmove, __tsan_memmove; .set memset, __tsan_memset");
#endif

typedef unsigned uint;
typedef unsigned short ushort;
typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
typedef struct cublasContext* cublasHandle_t;
typedef int cudaError_t;
namespace nvcuda::wmma {}
namespace cub {}
namespace thrust {}

#define __constant__ __attribute__((visibility("default")))
#define __managed__ __attribute__((visibility("default")))
#define __maxnreg__(count)
#define __builtin_assume(condition) ((void)0)
#define __grid_constant__
#define __forceinline__
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

#include "runtime.h"
#include "entry.h"
#include "builtins/arithmetic.h"
#include "builtins/memory.h"
#include "builtins/warp.h"
