// CPU twins of ptx/wgmma.cuh. A product reads its operands and writes its sums at the wait.
#pragma once
#include "tensor_core.h"

namespace emulator {

// The 16 halves of one row of an operand.
inline void read_operand_row(float* to, uint64_t descriptor, int row) {
    const uint32_t start = (descriptor & 0x3fff) << 4, group_stride = (descriptor >> 32 & 0x3fff) << 4;
    for (int chunk = 0; chunk < 2; chunk++) {
        const uint32_t address = start + row / 8 * group_stride + row % 8 * 128 + chunk * 16;
        const uint4 words = *reinterpret_cast<const uint4*>(shared_pointer(address ^ (address >> 7 & 7) << 4));
        for (int i = 0; i < 4; i++) unpack_halves(to + 8 * chunk + 2 * i, (&words.x)[i]);
    }
}

// One lane does the work of its warp, so that each operand is decoded once.
template <int COUNT>
void run_wgmma(const Deferred& product) {
    meet_in_warp(~0u, const_cast<Deferred*>(&product), [](void* const* slots) {
        const Deferred& first = *static_cast<Deferred*>(slots[0]);
        float rows[16][16], cols[2 * COUNT][16];
        for (int i = 0; i < 16; i++) read_operand_row(rows[i], first.first, thread_number() / LANES % 4 * 16 + i);
        for (int j = 0; j < 2 * COUNT; j++) read_operand_row(cols[j], first.second, j);
        for (int lane = 0; lane < LANES; lane++) {
            float* d = static_cast<float*>(static_cast<Deferred*>(slots[lane])->target);
            for (int i = 0; i < COUNT; i++) {
                const float *row = rows[lane / 4 + i / 2 % 2 * 8], *col = cols[i / 4 * 8 + lane % 4 * 2 + i % 2];
                d[i] = accumulate<16>(first.third ? d[i] : 0, row, col);
            }
        }
    });
}

}  // namespace emulator

template <int COUNT>
void wgmma(float (&d)[COUNT], uint64_t a, uint64_t b, bool accumulate) {
#ifdef LADDER_COUNTING  // counts need no sums
    return;
#endif
    emulator::defer(emulator::PRODUCTS, {emulator::run_wgmma<COUNT>, d, a, b, accumulate});
}

inline void commit_products() { emulator::commit_group(emulator::PRODUCTS); }

template <int PENDING>
void wait_for_products() {
    emulator::complete_groups(emulator::PRODUCTS, PENDING);
}

template <int COUNT>
void pin(float (&)[COUNT]) {}
template <int COUNT>
void shrink_registers() {}
template <int COUNT>
void grow_registers() {}
inline void begin_products() {}
inline void fence_for_products() {}
