// Sparse memory, for a sample of a launch's blocks. A page is filled when it is first touched, and each byte has a
// state that says whether a whole run would have the same value there. sampler.py is the other half.
#pragma once
#include <algorithm>
#include <string>
#include <vector>

#include "findings.h"

namespace emulator::checker {

// The states of a byte that matter here. State in sparse.py has them all.
enum State : uint8_t { UNFILLED, UNKNOWN, JUST_STORED };

// sampler.py lays out the same fields.
struct SampleJob {
    uint8_t* const* states;  // one array for each sparse buffer; those buffers come first in the job
    uint8_t* is_written;     // a flag for each
    uint64_t sparse_count;
    void (*fill)(uint64_t buffer, uint64_t page);
    int64_t accesses_left;
    bool finds_races, variables_are_unknown;
    bool has_read_unknown, has_cooperated, has_written_variables;
};

class Sample {
    static constexpr uint64_t PAGE_BYTES = 4096;

    std::vector<std::pair<uint8_t*, size_t>> stores;      // the states of what this launch has stored
    std::vector<std::pair<void*, std::string>> replaced;  // what the variables held before each write

    void touch_variable(const Access& access) {
        if (access.kind != WRITE) asked->has_read_unknown |= asked->variables_are_unknown;
        if (access.kind == READ) return;
        char* const address = static_cast<char*>(const_cast<void*>(access.address));
        replaced.emplace_back(address, std::string(address, access.bytes));
        asked->has_written_variables = true;
    }

  public:
    SampleJob* asked = nullptr;  // null in an ordinary launch

    void count_access() {
        if (--asked->accesses_left < 0) give_up("a block of the sample takes too long");
    }

    // `region` holds the access, and is not shared memory.
    void touch(const Access& access, const Region& region) {
        asked->has_cooperated |= access.kind == ATOMIC || access.is_volatile;
        const uint64_t buffer = (uintptr_t(&region) - uintptr_t(job->buffers)) / sizeof region;
        if (buffer >= asked->sparse_count) return touch_variable(access);
        const uint64_t start = static_cast<const char*>(access.address) - region.start, end = start + access.bytes;
        uint8_t* const states = asked->states[buffer];
        for (uint64_t page = start / PAGE_BYTES; page * PAGE_BYTES < end; page++)
            if (states[page * PAGE_BYTES] == UNFILLED) call_on_main_stack([&] { asked->fill(buffer, page); });
        if (access.kind != WRITE && std::count(states + start, states + end, UNKNOWN)) asked->has_read_unknown = true;
        if (access.kind == READ || size_t(std::count(states + start, states + end, JUST_STORED)) == access.bytes)
            return;
        std::fill(states + start, states + end, JUST_STORED);
        stores.emplace_back(states + start, access.bytes), asked->is_written[buffer] = true;
    }

    void settle_stores(uint8_t state) {
        for (const auto& [first, count] : stores) memset(first, state, count);
        stores.clear();
    }

    // A part of a launch may leave a counter half-way, which would spoil every later launch.
    void restore_variables() {
        for (; !replaced.empty(); replaced.pop_back())
            replaced.back().second.copy(static_cast<char*>(replaced.back().first), std::string::npos);
    }
};

}  // namespace emulator::checker
