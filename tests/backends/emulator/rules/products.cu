// As both_routes.cu, for wgmma and the async proxy.
#include <ptx/bulk_copy.cuh>
#include <ptx/wgmma.cuh>
#include <rung.cuh>

// With 3, which is right too, the fence comes after the barrier.
extern "C" __global__ void product(float* C, int wrong) {
    extern __shared__ __align__(1024) uint32_t tile[];
    if (wrong == 2) fence_for_products();
    for (int i = threadIdx.x; i < 2048; i += 128) tile[i] = 0x34003400;
    if (wrong == 0 || wrong == 4) fence_for_products();
    __syncthreads();
    if (wrong == 3) fence_for_products();
    const uint64_t operand = operand_descriptor(shared_address(tile), 1024) + (wrong == 5 && threadIdx.x >= 96);
    float sums[32];
    if (wrong != 4) begin_products();
    wgmma(sums, operand, operand, false);  // product 1, product 2, product 4, product 5
    commit_products(), wait_for_products<0>();
    C[threadIdx.x] = sums[0];
}
LAUNCH(product, Launch().block(128).shared(8192));

__device__ __align__(16) float ones[4] = {1, 1, 1, 1};

extern "C" __global__ void refill(float* C, int wrong) {
    extern __shared__ __align__(1024) uint32_t tile[];
    const uint32_t data = shared_address(tile), full = data + 16;
    barrier_init(full, 1);
    tile[0] = 0;
    for (int step = 0; step < 2; step++) {
        if (wrong != step + 1) fence_for_products();
        barrier_expect(full, 16), bulk_copy(data, ones, 16, full);  // refill 1, refill 2
        barrier_wait(full, step);
        C[step] = __uint_as_float(tile[0]);
    }
}
LAUNCH(refill, Launch().block(1).shared(32));
