// __device__ and static variables of a kernel that the host's compiler has built. They lie among the library's own
// data.
#pragma once
#include <unordered_set>

#include "findings.h"

namespace emulator::checker {

class Variables {
    static constexpr uintptr_t PAGE = 256;  // bytes

    std::unordered_set<uintptr_t> written;  // pages, in any launch so far
    Region region = {"a __device__ or static variable", nullptr, 0};

  public:
    // What no kernel writes cannot race: threadIdx, constants and literals, which are read very often.
    bool is_watched(const Access& access) {
        if (access.kind != READ && setup_writes) return setup_writes--, false;
        if (access.kind != READ) written.insert(uintptr_t(access.address) / PAGE);
        return !written.empty() && written.count(uintptr_t(access.address) / PAGE);
    }

    const Region& unnamed() const { return region; }
};

}  // namespace emulator::checker
