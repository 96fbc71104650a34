// Runs a grid: block after block, and within a block each thread in turn until it waits or returns.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <utility>
#include <vector>

#include "fiber.h"
#include "gap.h"
#include "observer.h"
#include "shared_memory.h"

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace emulator {
namespace {

constexpr size_t STACK_BYTES = 1 << 20;  // reserved, not committed
constexpr size_t MOST_THREADS = 1024 * MOST_CLUSTER_BLOCKS;
constexpr int POLLS_A_PAUSE = 32, MOST_POLLING_ROUNDS = 500, MOST_LAPS = 256;

struct Barrier {
    int live, arrived, votes, last_votes;
    unsigned generation;
};

struct Warp {
    unsigned live, arrived;
    void* slots[LANES];
};

struct Groups {
    std::vector<Deferred> work;
    std::vector<size_t> ends;
};

struct Thread {
    Fiber fiber;
    uint3 index;
    int number, rank, lane;
    Warp* warp;
    bool done;
    unsigned polls;
    Groups queues[QUEUE_COUNT];
};

const Job* job;
std::vector<Thread> threads;
std::vector<Warp> warps;
Barrier block_barriers[MOST_CLUSTER_BLOCKS], cluster_barrier;
Fiber scheduler;
Thread* running;
uint3 block_indices[MOST_CLUSTER_BLOCKS];
char* stacks;
int laps;  // the laps that the running warp has made in this round
bool warp_has_met, progressed, polled, polled_memory, failed, reverses_blocks;
char failure[1024];
enum Failure { CRASH, MISALIGNED, GAVE_UP, WAITS_FOR_BLOCK } failure_kind;
void (*errand)(void*);  // a call that the running thread wants made on the main stack
void* errand_argument;
char* gaps[MOST_GAPS];
int gap_count;

// Checks the gaps, and leaves them all zero.
bool any_gap_was_written() {
    static char zeros[GAP_BYTES];
    bool was_written = false;
    for (int i = 0; i < gap_count; i++)
        if (memcmp(gaps[i], zeros, GAP_BYTES)) memset(gaps[i], 0, GAP_BYTES), was_written = true;
    return was_written;
}

// Returns once every live thread has arrived. The thread that sees this first calls `on_release`.
template <class OnRelease>
void arrive_and_wait(Barrier& barrier, bool vote, OnRelease on_release) {
    const unsigned generation = barrier.generation;
    barrier.arrived++, barrier.votes += vote;
    note_progress();
    wait_until([&] { return barrier.generation != generation || barrier.arrived == barrier.live; });
    if (barrier.generation != generation) return;
    barrier = {barrier.live, 0, 0, barrier.votes, generation + 1};
    on_release();
    pause();  // so that the next phase starts from the first thread too
}

void thread_body() {
    job->entry(job->arguments);
    observer::thread_ends();
    running->done = true;
    running->warp->live &= ~(1u << running->lane);
    block_barriers[running->rank].live--, cluster_barrier.live--;
    note_progress();
    pause();
}

uint3 unflatten(uint64_t number, const uint32_t (&extent)[3]) {
    return {unsigned(number % extent[0]), unsigned(number / extent[0] % extent[1]),
            unsigned(number / extent[0] / extent[1])};
}

void create_threads(int per_block) {
    const int warps_per_block = (per_block + LANES - 1) / LANES;
    threads.assign(size_t(per_block) * job->cluster_blocks(), Thread{});
    warps.resize(size_t(warps_per_block) * job->cluster_blocks());
    for (int number = 0; number < int(threads.size()); number++) {
        Thread& thread = threads[number];
        const int in_block = number % per_block;
        thread.number = number, thread.rank = number / per_block, thread.lane = in_block % LANES;
        thread.index = unflatten(in_block, job->block);
        thread.warp = &warps[thread.rank * warps_per_block + in_block / LANES];
    }
}

void reset_threads(int per_block) {
    for (Warp& warp : warps) warp.live = warp.arrived = 0;
    for (Barrier& barrier : block_barriers) barrier = {per_block};
    cluster_barrier = {int(threads.size())}, laps = 0, warp_has_met = false;
    for (Thread& thread : threads) {
        thread.done = false;
        thread.warp->live |= 1u << thread.lane;
        for (Groups& queue : thread.queues) queue.work.clear(), queue.ends.clear();
        const size_t stagger = thread.number % 64 * 320;  // or the tops of all stacks would share a few cache sets
        thread.fiber.prepare(stacks + thread.number * STACK_BYTES, STACK_BYTES - stagger, thread_body);
    }
}

// Picks the next thread, or null at the end of a round. A warp whose lanes have just met makes another lap, while its
// registers are in the cache.
Thread* after(Thread* thread) {
    Thread* next = thread + 1;
    const bool ends_round = next == threads.data() + threads.size();
    if (!ends_round && next->lane) return next;
    laps = std::exchange(warp_has_met, false) && laps < MOST_LAPS ? laps + 1 : 0;
    return laps ? thread - thread->lane : ends_round ? nullptr : next;
}

// Leaves `own` for the first live thread from `next` on. Only the end of a round goes back to the scheduler.
void hand_over(Fiber& own, Thread* next) {
    while (next && next->done) next = after(next);
    if (next == running) return;
    running = next;
    if (next) threadIdx = next->index, blockIdx = block_indices[next->rank];
    own.switch_to(next ? next->fiber : scheduler);
}

void run_cluster(uint64_t first) {
    for (unsigned rank = 0; rank < job->cluster_blocks(); rank++) block_indices[rank] = block_index(first + rank);
    for (int idle_rounds = 0; cluster_barrier.live;) {
        progressed = polled = polled_memory = false;
        hand_over(scheduler, threads.data());
        while (errand) std::exchange(errand, nullptr)(errand_argument), scheduler.switch_to(running->fiber);
        if (failed) return;
        idle_rounds = progressed ? 0 : idle_rounds + 1;
        if (idle_rounds > (polled ? MOST_POLLING_ROUNDS : 0)) {
            snprintf(failure, sizeof failure, "deadlock: %d threads of block (%u, %u, %u) wait for what never comes",
                     cluster_barrier.live, block_indices[0].x, block_indices[0].y, block_indices[0].z);
            if (polled_memory && uint64_t(gridDim.x) * gridDim.y * gridDim.z > job->cluster_blocks()) {
                failure_kind = WAITS_FOR_BLOCK;
                snprintf(failure, sizeof failure, "a block waits for another, and blocks run one at a time here");
            }
            failed = true;
            return;
        }
    }
}

}  // namespace

const Job& current_job() { return *job; }

uint3 block_index(uint64_t number) {
    const uint32_t (&size)[3] = job->cluster;
    const uint32_t clusters[3] = {job->grid[0] / size[0], job->grid[1] / size[1], job->grid[2] / size[2]};
    const uint3 cluster = unflatten(number / job->cluster_blocks(), clusters),
                own = unflatten(number % job->cluster_blocks(), size);
    return {cluster.x * size[0] + own.x, cluster.y * size[1] + own.y, cluster.z * size[2] + own.z};
}

uint3 thread_index(unsigned number) { return unflatten(number % job->block_threads(), job->block); }

int thread_number() { return running->number; }
int lane() { return running->lane; }
int block_rank() { return running ? running->rank : 0; }
unsigned live_lanes() { return running->warp->live; }
void pause() { hand_over(running->fiber, failed ? nullptr : after(running)); }
void note_progress() { progressed = true; }
unsigned live_threads() { return cluster_barrier.live; }

void poll(bool for_memory) {
    polled = true, polled_memory |= for_memory;
    pause();
}

void poll_memory() {
    if (++running->polls % POLLS_A_PAUSE == 0) poll(true);
}

bool has_stack_room(size_t bytes) {
    const char* own = static_cast<const char*>(__builtin_frame_address(0));
    return size_t(own - stacks) % STACK_BYTES > bytes + STACK_BYTES / 8;
}

void call_on_main_stack(void (*function)(void*), void* argument) {
    errand = function, errand_argument = argument;
    running->fiber.switch_to(scheduler);
}

bool is_on_a_stack(const void* address) {
    return uintptr_t(address) - uintptr_t(stacks) < threads.size() * STACK_BYTES;
}

void fail(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure, sizeof failure, format, arguments);
    va_end(arguments);
    failed = true;
    if (running) pause();  // never resumed
    fprintf(stderr, "%s\n", failure);
    abort();
}

void watch_gap(char* start) { gaps[gap_count++] = start; }

void fail_misaligned(const char* instruction) {
    failure_kind = MISALIGNED;
    fail("a misaligned %s", instruction);
}

void give_up(const char* why) {
    failure_kind = GAVE_UP;
    fail("%s", why);
}

int sync_block(bool vote, const void* site) {
    const int rank = running->rank;
    observer::barrier_reached(site ? site : __builtin_return_address(0));
    arrive_and_wait(block_barriers[rank], vote, [&] { observer::block_synchronised(rank); });
    return block_barriers[rank].last_votes;
}

void sync_cluster() { arrive_and_wait(cluster_barrier, false, observer::cluster_synchronised); }

void meet_in_warp(unsigned mask, void* slot, void (*combine)(void* const*)) {
    Warp& warp = *running->warp;
    const unsigned self = 1u << running->lane;
    if (!(mask & self)) fail("lane %d calls a warp operation whose mask 0x%08x leaves it out", running->lane, mask);
    warp.slots[running->lane] = slot, warp.arrived |= self;
    note_progress();
    wait_until([&] { return !(warp.arrived & self) || !(mask & warp.live & ~warp.arrived); });
    if (!(warp.arrived & self)) return;
    mask &= warp.live;
    void* slots[LANES];
    for (int i = 0; i < LANES; i++) slots[i] = mask >> i & 1 ? warp.slots[i] : nullptr;
    if (combine) combine(slots);
    warp.arrived &= ~mask, warp_has_met = true;
    observer::warp_synchronised(mask);
}

void fence(bool between_blocks) { observer::fenced(between_blocks); }

void note_atomic(const void* address, size_t bytes, bool is_integer) {
    observer::accessed({address, bytes, ATOMIC, __builtin_return_address(0)});
    if (is_integer) observer::signalled(address, true, true);
}

void defer(Queue queue, const Deferred& work, const void* site) {
    // A copy's `second` is the bytes it reads; one that only fills with zeros still writes a word.
    if (queue == COPIES)
        observer::async_copy_started(work.target, work.second ? work.second : 4,
                                     site ? site : __builtin_return_address(0));
    running->queues[queue].work.push_back(work);
}

void land_all(Queue queue) {
    Groups& groups = running->queues[queue];
    for (const Deferred work : groups.work) work.run(work);
    groups.work.clear(), groups.ends.assign(groups.ends.size(), 0);
}

void commit_group(Queue queue) {
    Groups& groups = running->queues[queue];
    groups.ends.push_back(groups.work.size());
}

void complete_groups(Queue queue, int left_pending) {
    Groups& groups = running->queues[queue];
    const int complete = int(groups.ends.size()) - left_pending;
    if (complete <= 0) return;
    const size_t end = groups.ends[complete - 1];
    for (size_t i = 0; i < end; i++) {
        const Deferred work = groups.work[i];  // on the stack, where a checker expects a thread's own data
        work.run(work);
    }
    groups.work.erase(groups.work.begin(), groups.work.begin() + end);
    groups.ends.erase(groups.ends.begin(), groups.ends.begin() + complete);
    for (size_t& later : groups.ends) later -= end;
}

extern "C" __attribute__((visibility("default"))) int ladder_failure_kind() { return failure_kind; }

extern "C" __attribute__((visibility("default"))) void ladder_reverse_blocks(int reverses) {
    reverses_blocks = reverses;
}

// Returns null, or why the launch failed.
extern "C" __attribute__((visibility("default"))) const char* ladder_launch(const Job* launch) {
    job = launch, failed = false, failure_kind = CRASH;
    const int per_block = job->block_threads();
    const uint64_t blocks = uint64_t(job->grid[0]) * job->grid[1] * job->grid[2];
    if (size_t(per_block) * job->cluster_blocks() > MOST_THREADS) return "too many threads in a cluster";
    const size_t stack_bytes = size_t(per_block) * job->cluster_blocks() * STACK_BYTES;
    void* memory = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        failure_kind = GAVE_UP;
        return "no memory for the threads' stacks";
    }
    stacks = static_cast<char*>(memory);
    gridDim = {job->grid[0], job->grid[1], job->grid[2]}, blockDim = {job->block[0], job->block[1], job->block[2]};
    create_threads(per_block);
    lay_out_windows(*job);

    observer::launch_begins(*job);
    const uint64_t clusters = job->chosen ? job->chosen_count : blocks / job->cluster_blocks();
    for (uint64_t done = 0; done < clusters && !failed; done++) {
        const uint64_t turn = reverses_blocks ? clusters - 1 - done : done;
        const uint64_t first = (job->chosen ? job->chosen[turn] : turn) * job->cluster_blocks();
        observer::block_begins(first);
        poison_shared();
        reset_threads(per_block);
        run_cluster(first);
        observer::block_ends();
    }
    observer::launch_ends();
    munmap(memory, stack_bytes);
    if (any_gap_was_written() && !failed) return "a write outside the kernel's __device__ variables";
    return failed ? failure : nullptr;
}

}  // namespace emulator
