// The second pass of a product whose K was cut into slices. The order of the sum is fixed, so the bits are too.
#include "../include/epilogue.cuh"
#include "../include/ptx/dependent_launch.cuh"

constexpr int THREADS = 256;
constexpr int AT_ONCE = 8;  // loads in flight

// `parts` is `slices` packed batches of C. `team` lanes, a power of two, share an element.
__device__ __forceinline__ void add_up(const float* parts, int slices, int team, Epilogue c, long long c_stride,
                                       int members) {
    const int elements = members * c.rows * c.cols;  // a C that needs slices is small
    const int a_warp = WARP / team, lane = threadIdx.x % WARP;
    const int element = (blockIdx.x * THREADS + threadIdx.x) / WARP * a_warp + lane % a_warp;
    wait_for_earlier_kernels();
    float sum = 0;
    for (int first = lane / a_warp; first < slices && element < elements; first += AT_ONCE * team) {
        float values[AT_ONCE];
#pragma unroll
        for (int i = 0, slice = first; i < AT_ONCE; i++, slice += team)
            values[i] = slice < slices ? parts[(size_t)slice * elements + element] : 0;
#pragma unroll
        for (const float value : values) sum += value;
    }
    for (int distance = WARP / 2; distance >= a_warp; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
    c.data += element / c.cols / c.rows * c_stride;
    if (lane < a_warp && element < elements) c.put(element / c.cols % c.rows, element % c.cols, sum);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    sum_slices_of_batch(const float* parts, int slices, int team, Epilogue c, long long c_stride, int members) {
    add_up(parts, slices, team, c, c_stride, members);
}

// For one product with no bias. Users' plan files launch this.
extern "C" __global__ void __launch_bounds__(THREADS) sum_slices(const float* parts, int slices, int team, Output c) {
    add_up(parts, slices, team, {c}, 0, 1);
}

LAUNCH(sum_slices_of_batch, Launch().block(THREADS));
LAUNCH(sum_slices, Launch().block(THREADS));
