// The second pass of a product whose K was cut into slices. The order of the sum is fixed, so the bits are too.
#include "../include/epilogue.cuh"
#include "../include/ptx/dependent_launch.cuh"

constexpr int THREADS = 256;

// `parts` is `slices` packed batches of C. `team` lanes, a power of two, share an element.
extern "C" __global__ void __launch_bounds__(THREADS)
    sum_slices(const float* parts, int slices, int team, Epilogue c, long long c_stride, int members) {
    const int elements = members * c.rows * c.cols;  // a C that needs slices is small
    const int a_warp = WARP / team, lane = threadIdx.x % WARP;
    const int element = (blockIdx.x * THREADS + threadIdx.x) / WARP * a_warp + lane % a_warp;
    wait_for_earlier_kernels();
    float sum = 0;
    if (element < elements) {
#pragma unroll 8
        for (int slice = lane / a_warp; slice < slices; slice += team) sum += parts[(size_t)slice * elements + element];
    }
    for (int distance = WARP / 2; distance >= a_warp; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
    c.data += element / c.cols / c.rows * c_stride;
    if (lane < a_warp && element < elements) c.put(element / c.cols % c.rows, element % c.cols, sum);
}

LAUNCH(sum_slices, Launch().block(THREADS));
