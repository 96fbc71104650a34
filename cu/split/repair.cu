// The split rungs' last pass: computes in plain FP32, as `pipelined` does, the strips that the guard gave up.
// On ordinary data there are none, and every block returns at once.
//
// ladder: needs sm_80
#define ONLY_COMPUTE_TILE
#include "../gemm/pipelined.cu"
#include "../include/layout.cuh"
#include "../include/ptx/dependent_launch.cuh"
#include "guard.cuh"

constexpr int STRIPS_ACROSS = BN / STRIP_COLS, STRIPS = BM / STRIP_ROWS * STRIPS_ACROSS;
static_assert(BN % STRIP_COLS == 0 && STRIPS <= THREADS, "a thread looks at one strip's flag");

extern "C" __global__ void __launch_bounds__(THREADS, 1) repair(Original original) {
    wait_for_earlier_kernels();
    const Epilogue& c = original.c;
    const auto is_given_up = [&](int row, int col) {
        return row < c.rows && col < c.cols && original.strip_flag(row, col);
    };
    const Place corner = block_corner<BM, BN>(c.cols);
    const int strip = threadIdx.x % STRIPS;
    const bool needed =
        is_given_up(corner.row + strip / STRIPS_ACROSS * STRIP_ROWS, corner.col + strip % STRIPS_ACROSS * STRIP_COLS);
    if (!__syncthreads_or(needed)) return;

    compute_tile<A_IS_ALONG_K, B_IS_ALONG_K>(original.a, original.b, corner, [&](int row, int col, const float* sums) {
        if (is_given_up(row, col)) c.put_quad(row, col, sums);
    });
}

LAUNCH(repair, TILE_LAUNCH);
