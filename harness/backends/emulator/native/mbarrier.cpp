#include "mbarrier.h"

#include <string.h>

#include <map>
#include <vector>

#include "observer.h"

namespace emulator::mbarrier {
namespace {

struct Copy {
    void* to;
    const void* from;
    int bytes;
};

struct State {
    int arrivals, missing_arrivals, missing_bytes, parity;
    std::vector<Copy> copies;
};

std::map<const void*, State> barriers;

State& state_of(const void* barrier) {
    const auto found = barriers.find(barrier);
    if (found == barriers.end()) fail("an mbarrier is used before it is initialised");
    return found->second;
}

void end_phase_if_complete(const void* barrier, State& state) {
    if (state.missing_arrivals == 0 && state.missing_bytes == 0)
        state.missing_arrivals = state.arrivals, state.parity ^= 1, observer::mbarrier_phase_ended(barrier);
    note_progress();
}

}  // namespace

void init(const void* barrier, int arrivals) { barriers[barrier] = {arrivals, arrivals, 0, 0, {}}; }

void expect(const void* barrier, int bytes) {
    State& state = state_of(barrier);
    state.missing_bytes += bytes;
    end_phase_if_complete(barrier, state);
}

int arrive(const void* barrier, int expected_bytes, int arrivals, bool drop) {
    State& state = state_of(barrier);
    const int parity = state.parity;
    if (state.missing_arrivals < arrivals) fail("more arrivals at an mbarrier than it was set up for");
    observer::mbarrier_arrived(barrier);
    state.missing_arrivals -= arrivals, state.missing_bytes += expected_bytes;
    if (drop) state.arrivals -= arrivals;
    end_phase_if_complete(barrier, state);
    return parity;
}

void deliver(void* to, const void* from, int bytes, const void* barrier, const void* site) {
    observer::bulk_copy_started(to, bytes, barrier, site);
    memset(to, 0xff, bytes);  // the old contents may be gone at once, so a reader that is not done sees NaN
    state_of(barrier).copies.push_back({to, from, bytes});
    note_progress();
}

void copy(void* to, const void* from, int bytes, const void* barrier) {
    if ((uintptr_t(to) | uintptr_t(from) | bytes) % 16) fail_misaligned("bulk copy");
    observer::still_reading({from, size_t(bytes), READ, __builtin_return_address(0), false});
    deliver(to, from, bytes, barrier, __builtin_return_address(0));
}

bool has_passed(const void* barrier, int parity) {
    State& state = state_of(barrier);
    if (state.parity == parity && state.missing_arrivals == 0 && !state.copies.empty()) {
        for (const Copy& copy : state.copies) memcpy(copy.to, copy.from, copy.bytes), state.missing_bytes -= copy.bytes;
        state.copies.clear();
        end_phase_if_complete(barrier, state);
    }
    if (state.parity == parity) return false;
    observer::mbarrier_passed(barrier), note_progress();
    return true;
}

void wait(const void* barrier, int parity) {
    wait_until([&] { return has_passed(barrier, parity); });
}

}  // namespace emulator::mbarrier
