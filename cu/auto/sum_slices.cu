// The second pass of a product whose K was cut into slices. The order of the sum is fixed, so the bits are too.
#include "../include/matrix.cuh"

constexpr int THREADS = 256;

// `parts` is `slices` packed matrices of C's size. `team` lanes, a power of two, share an element.
extern "C" __global__ void __launch_bounds__(THREADS) sum_slices(const float* parts, int slices, int team, Output c) {
    const int elements = c.rows * c.cols;  // a C that needs slices is small
    const int a_warp = WARP / team, lane = threadIdx.x % WARP;
    const int element = (blockIdx.x * THREADS + threadIdx.x) / WARP * a_warp + lane % a_warp;
    float sum = 0;
    if (element < elements) {
#pragma unroll 4
        for (int slice = lane / a_warp; slice < slices; slice += team) sum += parts[(size_t)slice * elements + element];
    }
    for (int distance = WARP / 2; distance >= a_warp; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
    if (lane < a_warp) c.put(element / c.cols, element % c.cols, sum);
}

LAUNCH(sum_slices, Launch().block(THREADS));
