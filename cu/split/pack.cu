// The split rungs' first pass: reads A and B once, in any layout, and writes them as granules. One block a granule.
//
// ladder: needs sm_80
#include "../include/ptx/dependent_launch.cuh"
#include "halves.cuh"

constexpr int THREADS = GRANULE_THREADS;

// `a` holds the rows of A and `b` the columns of B.
extern "C" __global__ void __launch_bounds__(THREADS) pack(Strided a, Strided b, Packed packed_a, Packed packed_b) {
    __shared__ Extremes extremes[THREADS / WARP];
    const int granules_of_a = packed_a.bands * packed_a.steps;
    const bool is_a = blockIdx.x < granules_of_a;
    const Strided operand = is_a ? a : b;
    const Packed packed = is_a ? packed_a : packed_b;
    const int index = is_a ? blockIdx.x : blockIdx.x - granules_of_a;

    // Neighbouring blocks read neighbouring memory.
    const int band = operand.col_stride == 1 ? index / packed.steps : index % packed.bands;
    const int step = operand.col_stride == 1 ? index % packed.steps : index / packed.bands;
    wait_for_earlier_kernels();
    const auto pack_with = [&](auto share) {
        share.load(operand, band, step);
        return share.pack(packed.granule(band, step), extremes, [] { __syncthreads(); });
    };
    const Scale scale = operand.col_stride == 1 ? pack_with(GranuleShare<true>()) : pack_with(GranuleShare<false>());
    if (threadIdx.x == 0) packed.scales_of(band)[step] = scale;
}

LAUNCH(pack, Launch().block(THREADS).tile(GRANULE, GRANULE));
