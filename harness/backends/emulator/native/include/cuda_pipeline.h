// The pipeline primitives, which are cp.async. A copy lands at the wait.
#pragma once
#include "../builtins/memory.h"

LADDER_INLINE void __pipeline_memcpy_async(void* to, const void* from, size_t bytes, size_t zeros = 0) {
    if ((uintptr_t(to) | uintptr_t(from)) % bytes) emulator::fail_misaligned("cp.async");
    const auto land = [](const emulator::Deferred& copy) {
        if (copy.second) memcpy(copy.target, reinterpret_cast<const void*>(copy.first), copy.second);
        if (copy.third) memset(static_cast<char*>(copy.target) + copy.second, 0, copy.third);
    };
    emulator::defer(emulator::COPIES, {land, to, uintptr_t(from), bytes - zeros, zeros});
}

inline void __pipeline_commit() { emulator::commit_group(emulator::COPIES); }
inline void __pipeline_wait_prior(size_t pending) { emulator::complete_groups(emulator::COPIES, pending); }
