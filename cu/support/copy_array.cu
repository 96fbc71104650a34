// Copies an array of any rank between two sets of strides, for a batch whose matrices do not lie at equal distances.
#include "../include/rung.cuh"

#ifndef WORD
#define WORD uint32_t  // as large as an element
#endif

constexpr int THREADS = 256, MOST_AXES = 40;

struct Axis {
    long long size, from_stride, to_stride;
};

// The last axis comes first.
struct Axes {
    Axis axes[MOST_AXES];
};

extern "C" __global__ void __launch_bounds__(THREADS)
    copy_array(const WORD* from, WORD* to, long long elements, int rank, const __grid_constant__ Axes shape) {
    long long index = (long long)blockIdx.x * THREADS + threadIdx.x;
    if (index >= elements) return;
    for (int i = 0; i < rank; i++) {
        const Axis& axis = shape.axes[i];
        const long long at = index % axis.size;
        from += at * axis.from_stride, to += at * axis.to_stride, index /= axis.size;
    }
    *to = *from;
}

LAUNCH(copy_array, Launch().block(THREADS));
