// CUDA C++ for the host compiler. This comes before every emulated source, as cuda_runtime.h does under nvcc.
// `__global__`, `__device__`, `__host__` and `__shared__` are no macros: harness/backends/emulator/rewrite.py replaces
// them.
#pragma once
#define LADDER_EMULATOR 1

#define __constant__ __attribute__((visibility("default")))
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

#include "runtime.h"
#include "entry.h"
#include "builtins/arithmetic.h"
#include "builtins/memory.h"
#include "builtins/warp.h"
