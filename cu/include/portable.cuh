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
#endif

// --dtype and --semiring set these four, from harness/data/algebra.py.
#ifndef ELEMENT
#define ELEMENT float
#endif
#ifndef ADD
#define ADD (a + b)
#define MULTIPLY (a * b)
#define IDENTITY ((ELEMENT)0)  // of ADD. It pads the tiles, since a product with it changes no sum
#endif

typedef ELEMENT Element;

FUNCTION Element add(Element a, Element b) { return ADD; }
FUNCTION Element multiply(Element a, Element b) { return MULTIPLY; }

// An element of a row-major matrix, or the identity outside it.
FUNCTION Element at(GLOBAL const Element* matrix, int rows, int cols, int row, int col) {
    return row < rows && col < cols ? matrix[(Offset)row * cols + col] : IDENTITY;
}

// C = alpha * sum + beta * C for one element. With beta = 0 the old C is not read, and writes outside C are dropped.
// Outside plus-times, alpha is 1 and beta is 0 or 1.
FUNCTION void put(GLOBAL Element* C, int M, int N, int row, int col, Element alpha, Element sum, Element beta) {
    if (row >= M || col >= N) return;
    GLOBAL Element* c = C + (Offset)row * N + col;
    *c = add(alpha * sum, beta == 0 ? IDENTITY : beta * *c);
}

// Where this group's square of C starts. The grid has one dimension, and walks the squares row by row.
FUNCTION int first_row(int side, int N) { return blockIdx.x / ((N + side - 1) / side) * side; }
FUNCTION int first_col(int side, int N) { return blockIdx.x % ((N + side - 1) / side) * side; }
