// What emulated device code may ask of the scheduler. One block, or one cluster, runs at a time; its threads are
// fibers, and each runs until it has to wait.
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "include/vector_types.h"

// The scheduler sets these whenever it switches threads.
extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

namespace emulator {

constexpr int LANES = 32;
constexpr int MOST_CLUSTER_BLOCKS = 8;

// A buffer that the kernel was given, or a __shared__ variable.
struct Region {
    const char* name;
    char* start;
    uint64_t bytes;
};

// One launch. harness/backends/emulator/library.py lays out the same fields.
struct Job {
    void (*entry)(const char* arguments);
    const char* arguments;
    uint32_t grid[3], block[3];
    uint32_t shared_bytes, cluster_blocks;
    const Region* buffers;
    uint64_t buffer_count;
};

int thread_number();  // of the running thread, within its cluster
int lane();
int block_rank();  // within the cluster

// Lets the other threads run. Call note_progress() after any change that a waiting thread may be looking for: a
// whole round without progress is a deadlock.
void pause();
void note_progress();

template <class Condition>
void wait_until(Condition holds) {
    while (!holds()) pause();
    note_progress();
}

// Ends the launch, as a fault on the device would.
[[noreturn]] void fail(const char* format, ...) __attribute__((format(printf, 1, 2)));
[[noreturn]] void fail_misaligned(const char* instruction);

// Barriers. A thread that has returned counts as arrived. sync_block returns how many threads voted true.
int sync_block(bool vote = false);
void sync_cluster();

// The lanes in `mask` meet, and the last to arrive calls `combine` with each lane's `slot` (null for absent lanes).
void meet_in_warp(unsigned mask, void* slot, void (*combine)(void* const* slots));
unsigned live_lanes();

// These only tell the observer.
void fence();
void note_atomic(const void* address, size_t bytes);

// Shared memory. Every block of a cluster has a window for its dynamic part; __shared__ variables exist once, so a
// kernel with clusters may use only the dynamic part.
char* shared_variable(const char* name, size_t bytes, size_t alignment);
char* dynamic_shared(int rank = block_rank());
uint32_t shared_offset(const void* pointer);
char* shared_pointer(uint32_t offset, int rank = block_rank());

// Work that was started and may complete later. Groups complete in order, and only when waited for.
enum Queue { COPIES, PRODUCTS, QUEUE_COUNT };
struct Deferred {
    void (*run)(const Deferred&);
    void* target;
    uint64_t first, second, third;
};
void defer(Queue queue, const Deferred& work);
void commit_group(Queue queue);
void complete_groups(Queue queue, int left_pending);

}  // namespace emulator
