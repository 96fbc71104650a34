// The second pass of stream-K: a thread adds up one quad of a tile that was cut.
#include "stream_k.cuh"

#ifndef BM
#define BM 128  // rows of a tile
#endif
#ifndef BN
#define BN 128  // its columns
#endif

constexpr int THREADS = 128, ROWS = THREADS * 4 / BN;

// AT_ONCE loads are in flight together.
template <int AT_ONCE>
__device__ __forceinline__ void sum_pieces(Product product, Schedule schedule, const float* slots) {
    const int cut = blockIdx.x / (BM / ROWS), first = schedule.first_slot(cut), last = schedule.last_slot(cut);
    const int row = blockIdx.x % (BM / ROWS) * ROWS + threadIdx.x / (BN / 4), col = threadIdx.x % (BN / 4) * 4;
    const auto [member, corner] = Tile::numbered<BM, BN>(schedule.whole_tiles + cut, product);
    product.select(member);
    wait_for_earlier_kernels();
    if (corner.row + row >= product.c.rows || corner.col + col >= product.c.cols) return;
    float total[4] = {};
    for (int slot = first; slot <= last; slot += AT_ONCE) {
        float4 quads[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            quads[i] = slot + i <= last ? quad_at(slots + ((size_t)(slot + i) * BM + row) * BN + col) : float4{};
#pragma unroll
        for (const float4& quad : quads) total[0] += quad.x, total[1] += quad.y, total[2] += quad.z, total[3] += quad.w;
    }
    product.c.put_quad(corner.row + row, corner.col + col, total);
}

// Without the 1 in their bounds, the compiler saves registers by waiting for one load after another.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    sum_few_pieces(Product product, Schedule schedule, const float* slots) {
    sum_pieces<4>(product, schedule, slots);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    sum_many_pieces(Product product, Schedule schedule, const float* slots) {
    sum_pieces<32>(product, schedule, slots);
}

LAUNCH(sum_few_pieces, Launch().block(THREADS).tile(ROWS, BN));
LAUNCH(sum_many_pieces, Launch().block(THREADS).tile(ROWS, BN));
