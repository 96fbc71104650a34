// The observer that notes which bytes of global memory a launch touches. step_races.py is the other half.
#include <vector>

#include "observer.h"

namespace emulator {
namespace {

// A byte's mark has one bit per AccessKind, and three more for accesses before the block's griddepcontrol.wait.
constexpr int BEFORE_WAIT = 3;

const Job* job;
std::vector<std::vector<uint8_t>> marks;  // by buffer; empty where nothing is touched
bool has_waited, has_released;

}  // namespace

namespace observer {

void accessed(const Access& access) {
    for (size_t i = 0; job && i < job->buffer_count; i++) {
        const Region& buffer = job->buffers[i];
        const uint64_t start = static_cast<const char*>(access.address) - buffer.start;
        if (start >= buffer.bytes) continue;
        const uint8_t bit = 1 << (access.is_volatile ? ATOMIC : access.kind);
        marks[i].resize(buffer.bytes);
        for (uint64_t at = start; at < start + access.bytes && at < buffer.bytes; at++)
            marks[i][at] |= has_waited ? bit : bit | bit << BEFORE_WAIT;
    }
}

void async_accessed(const Access& access) { accessed(access); }
void launch_begins(const Job& launch) { job = &launch, has_released = false, marks.assign(job->buffer_count, {}); }
void launch_ends() { job = nullptr; }

// One thread may wait for its whole block, and tell the others through a barrier.
void block_begins(uint64_t) { has_waited = false; }
void grid_dependency(bool waits) { (waits ? has_waited : has_released) = true; }

}  // namespace observer

#pragma GCC visibility push(default)
extern "C" const uint8_t* ladder_marks(size_t buffer) { return marks[buffer].empty() ? nullptr : marks[buffer].data(); }
extern "C" int ladder_has_released() { return has_released; }
#pragma GCC visibility pop

}  // namespace emulator
