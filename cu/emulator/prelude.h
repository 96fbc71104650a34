// CUDA C++ for the host compiler. This comes before every emulated source, as cuda_runtime.h does under nvcc.
// `__shared__` is no macro: harness/backends/emulator/rewrite.py replaces each declaration.
#pragma once
#define LADDER_EMULATOR 1

#define __global__
#define __device__
#define __host__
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
