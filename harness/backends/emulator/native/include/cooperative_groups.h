// The part of cooperative groups that is emulated: the block, and its tiles of up to a warp.
#pragma once
#include "../builtins/memory.h"
#include "../builtins/warp.h"

namespace cooperative_groups {

struct thread_block {
    LADDER_INLINE static void sync() { __syncthreads(); }
    static unsigned thread_rank() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
    static unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
    static unsigned num_threads() { return size(); }
    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 group_dim() { return blockDim; }
    static dim3 dim_threads() { return blockDim; }
};

template <unsigned SIZE, class Parent = void>
struct thread_block_tile {
    static_assert(SIZE <= warpSize, "the emulator has no tiles larger than a warp");
    static unsigned mask() { return ~0u >> (warpSize - SIZE) << (emulator::lane() / SIZE * SIZE); }
    static void sync() { __syncwarp(mask()); }
    static unsigned thread_rank() { return emulator::lane() % SIZE; }
    static constexpr unsigned size() { return SIZE; }
    static constexpr unsigned num_threads() { return SIZE; }
    static unsigned meta_group_rank() { return thread_block::thread_rank() / SIZE; }
    static unsigned meta_group_size() { return (thread_block::size() + SIZE - 1) / SIZE; }
    template <class T>
    static T shfl(T value, int source) {
        return __shfl_sync(mask(), value, source, SIZE);
    }
    template <class T>
    static T shfl_down(T value, int delta) {
        return __shfl_down_sync(mask(), value, delta, SIZE);
    }
    template <class T>
    static T shfl_up(T value, int delta) {
        return __shfl_up_sync(mask(), value, delta, SIZE);
    }
    template <class T>
    static T shfl_xor(T value, int bits) {
        return __shfl_xor_sync(mask(), value, bits, SIZE);
    }
};

inline thread_block this_thread_block() { return {}; }

template <unsigned SIZE, class Parent>
thread_block_tile<SIZE> tiled_partition(const Parent&) {
    return {};
}

template <class Group>
LADDER_INLINE void sync(const Group& group) {
    group.sync();
}

}  // namespace cooperative_groups
