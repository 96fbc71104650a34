// CPU twins of ptx/async_copy.cuh. A copy lands at the wait, so that a dropped wait gives a wrong answer.
#pragma once

template <int BYTES>
__device__ void copy_async(uint32_t to, const void* from, int valid_bytes = BYTES) {
    if (to % BYTES || (valid_bytes && uintptr_t(from) % BYTES)) emulator::fail_misaligned("cp.async");
    const auto land = [](const emulator::Deferred& copy) {
        using Chunk = std::conditional_t<BYTES == 16, uint4, unsigned>;
        Chunk chunk = {};
        if (copy.second == BYTES) {
            chunk = *reinterpret_cast<const Chunk*>(copy.first);
        } else {
            for (unsigned i = 0; i < copy.second / 4; i++)
                reinterpret_cast<unsigned*>(&chunk)[i] = reinterpret_cast<const unsigned*>(copy.first)[i];
        }
        *static_cast<Chunk*>(copy.target) = chunk;
    };
    const emulator::Deferred copy = {land, emulator::shared_pointer(to), uintptr_t(from), uint64_t(valid_bytes)};
#ifdef LADDER_COUNTING  // at once, so that the accesses belong to the line that asked for them
    land(copy);
#else
    emulator::defer(emulator::COPIES, copy);
#endif
}

inline void commit_copies() { emulator::commit_group(emulator::COPIES); }

template <int PENDING>
void wait_for_copies() {
    emulator::complete_groups(emulator::COPIES, PENDING);
}
