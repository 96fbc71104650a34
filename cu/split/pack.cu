// The split rungs' first pass: reads A and B once, in any layout, and writes them as granules.
//
// A block holds one run of a few lines in its registers, so it can find their scales before it writes anything.
//
// ladder: needs sm_80
#include "../include/ptx/dependent_launch.cuh"
#include "halves.cuh"

#ifndef LINES
#define LINES 16  // per block. Fewer spread a small operand over more SMs, but read shorter stretches across K
#endif

constexpr int CHUNKS = LONGEST_RUN * GRANULE / 8, THREADS = LINES / 4 * CHUNKS;
static_assert(THREADS == LINES * WARP, "a warp finds the scale of one line");

// What the threads tell each other about each chunk, and then about each line.
__shared__ float norms[LINES][CHUNKS + 4];
__shared__ uint32_t smallest[LINES][CHUNKS + 4];
__shared__ int scales[LINES];

// A thread takes one chunk of four lines.
template <bool ALONG_K>
__device__ __forceinline__ void pack_run(const Strided& operand, const Packed& packed, int first_line, int run) {
    const int line = threadIdx.x / 8 % (LINES / 4) * 4, step_in_run = threadIdx.x / (2 * LINES);
    const int step = run * packed.run_steps + step_in_run, chunk = threadIdx.x % 8;
    const bool is_inside = step_in_run < packed.run_steps && step < packed.steps;

    Patch<ALONG_K> patches[2] = {};
#pragma unroll
    for (int p = 0; p < 2; p++)
        if (is_inside) patches[p].load(operand, first_line + line, step * GRANULE + chunk * 8 + p * 4);
#pragma unroll
    for (int i = 0; i < 4; i++) {
        Magnitudes own;
#pragma unroll
        for (int k = 0; k < 8; k++) own.take(patches[k / 4].values[i][k % 4]);
        norms[line + i][step_in_run * 8 + chunk] = own.norm, smallest[line + i][step_in_run * 8 + chunk] = own.smallest;
    }
    __syncthreads();

    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    Magnitudes of_run;
    int scale = LEAST_SCALE;
#pragma unroll
    for (int i = lane; i < CHUNKS; i += WARP)
        of_run.take({norms[warp][i], smallest[warp][i]}), scale = max(scale, scale_for(norms[warp][i]));
    scale = __reduce_max_sync(~0u, scale);
    if (lane == 0) scales[warp] = scale;
    __syncthreads();

    char* granule = packed.granule(first_line / GRANULE, step);
#pragma unroll
    for (int i = 0; i < 4 && is_inside; i++)
        Scaling(scales[line + i])
            .store_chunk(patches[0].values[i], patches[1].values[i],
                         granule + chunk_offset(first_line % GRANULE + line + i, chunk));
    of_run = of_run.joined<WARP>();
    if (lane == 0) *packed.run(first_line + warp, run) = Run::of(scale, of_run);
}

// `a` holds the rows of A and `b` the columns of B. It also clears `words` counters for the passes that follow.
extern "C" __global__ void __launch_bounds__(THREADS, 1024 / THREADS)
    pack(Strided a, Strided b, Packed packed_a, Packed packed_b, int* counters, int words) {
    const int runs = ceil_div(packed_a.steps, packed_a.run_steps),
              blocks_of_a = packed_a.bands * (GRANULE / LINES) * runs;
    const bool is_a = blockIdx.x < blocks_of_a;
    const Strided operand = is_a ? a : b;
    const Packed packed = is_a ? packed_a : packed_b;
    const int index = is_a ? blockIdx.x : blockIdx.x - blocks_of_a, groups = packed.bands * (GRANULE / LINES);
    wait_for_earlier_kernels();

    // Neighbouring blocks read neighbouring memory.
    if (operand.col_stride == 1)
        pack_run<true>(operand, packed, index / runs * LINES, index % runs);
    else
        pack_run<false>(operand, packed, index % groups * LINES, index / groups);
    for (size_t i = (size_t)blockIdx.x * THREADS + threadIdx.x; i < words; i += (size_t)gridDim.x * THREADS)
        counters[i] = 0;
}

LAUNCH(pack, Launch().block(THREADS).tile(LINES, LONGEST_RUN* GRANULE));
