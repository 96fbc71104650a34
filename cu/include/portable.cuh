// One source for CUDA, the emulator and OpenCL, over any element type and semiring.
//
// A portable kernel is written in the C that all three share, with CUDA's names: threadIdx, blockIdx, __shared__ and
// __syncthreads(). Its pointers to device memory are marked GLOBAL.
#pragma once
#ifdef __OPENCL_VERSION__
#include "opencl_names.h"
#else
#include "rung.cuh"
#define KERNEL(x, y) extern "C" __global__ void __launch_bounds__((x) * (y))  // for work-groups of x by y threads
#define FUNCTION __device__ __forceinline__
#define GLOBAL
#define GROUP_AND_TILE(x, y, rows, cols) Launch().block(x, y).tile(rows, cols)
typedef long long Offset;
#ifndef INFINITY
#include <math.h>
#endif
#if defined(HALF_IS_FLOAT16)
#include <cuda_fp16.h>
typedef __half Half;
FUNCTION float from_half(Half value) { return __half2float(value); }
FUNCTION Half to_half(float value) { return __float2half_rn(value); }
#elif defined(HALF_IS_BFLOAT16)
#include <cuda_bf16.h>
typedef __nv_bfloat16 Half;
FUNCTION float from_half(Half value) { return __bfloat162float(value); }
FUNCTION Half to_half(float value) { return __float2bfloat16_rn(value); }
#endif
#endif

// --dtype and --semiring set these four, and those that start with HALF, from harness/model/algebra.py.
#ifndef ELEMENT
#define ELEMENT float
#endif
#ifndef ADD
#define ADD (a + b)
#define MULTIPLY (a * b)
#define IDENTITY ((ELEMENT)0)  // of ADD. It pads the tiles, since a product with it changes no sum
#endif

// A kernel computes with Element. A and B are stored as InputElement and C as OutputElement, which are the same type
// unless they have 16 bits: then Element is float.
typedef ELEMENT Element;

#if HALF_INPUT
typedef Half InputElement;
#define from_input(value) from_half(value)
#else
typedef Element InputElement;
#define from_input(value) (value)
#endif

#if HALF_OUTPUT
typedef Half OutputElement;
#define from_output(value) from_half(value)
#define to_output(value) to_half(value)
#else
typedef Element OutputElement;
#define from_output(value) (value)
#define to_output(value) (value)
#endif

FUNCTION Element add(Element a, Element b) { return ADD; }
FUNCTION Element multiply(Element a, Element b) { return MULTIPLY; }

// An element of a row-major matrix, or the identity outside it.
FUNCTION Element at(GLOBAL const InputElement* matrix, int rows, int cols, int row, int col) {
    return row < rows && col < cols ? from_input(matrix[(Offset)row * cols + col]) : IDENTITY;
}

// C = alpha * sum + beta * C for one element. With beta = 0 the old C is not read, and writes outside C are dropped.
// Outside plus-times, alpha is 1 and beta is 0 or 1.
FUNCTION void put(GLOBAL OutputElement* C, int M, int N, int row, int col, Element alpha, Element sum, Element beta) {
    if (row >= M || col >= N) return;
    GLOBAL OutputElement* c = C + (Offset)row * N + col;
    *c = to_output(add(alpha * sum, beta == 0 ? IDENTITY : beta * from_output(*c)));
}

// Where this group's square of C starts. The grid has one dimension, and walks the squares row by row.
FUNCTION int first_row(int side, int N) { return blockIdx.x / ((N + side - 1) / side) * side; }
FUNCTION int first_col(int side, int N) { return blockIdx.x % ((N + side - 1) / side) * side; }
