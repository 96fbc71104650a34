// For kernels in which a cluster of blocks may share a tile (sm_90). With CLUSTER 1, older cards run them too.
#pragma once
#include "../include/ptx/cluster_store.cuh"

#ifndef CLUSTER
#define CLUSTER 1  // blocks that share a tile
#endif
#if CLUSTER > 1
#define CLUSTER_DIMS __cluster_dims__(CLUSTER, 1, 1)
#else
#define CLUSTER_DIMS
#endif

__device__ __forceinline__ int cluster_rank() { return blockIdx.x % CLUSTER; }

// A barrier for every thread that works on the tile.
__device__ __forceinline__ void sync_blocks() {
    if constexpr (CLUSTER > 1)
        sync_cluster();
    else
        __syncthreads();
}
