// CPU twins of ptx/wgmma.cuh. A product reads its operands and writes its sums at the wait.
#pragma once
#include "tensor_core.h"

namespace emulator {

// The 32 bytes of one row of an operand. PER_WORD values share a word; `unpack` gives them as floats.
template <int PER_WORD, void (*unpack)(float*, uint32_t)>
void read_operand_row(float* to, uint64_t descriptor, int row) {
    const uint32_t start = (descriptor & 0x3fff) << 4, group_stride = (descriptor >> 32 & 0x3fff) << 4;
    for (int chunk = 0; chunk < 2; chunk++) {
        const uint32_t address = start + row / 8 * group_stride + row % 8 * 128 + chunk * 16;
        const uint4 words = *reinterpret_cast<const uint4*>(shared_pointer(address ^ (address >> 7 & 7) << 4));
        for (int i = 0; i < 4; i++) unpack(to + (4 * chunk + i) * PER_WORD, (&words.x)[i]);
    }
}

// One lane does the work of its warp, so that each operand is decoded once. A is a descriptor, or each lane's four
// registers.
template <int COUNT, int PER_WORD, void (*unpack)(float*, uint32_t), bool A_IN_REGISTERS = true>
void run_wgmma(const Deferred& product) {
    meet_in_warp(~0u, const_cast<Deferred*>(&product), [](void* const* slots) {
        const auto of_lane = [&](int lane) { return *static_cast<Deferred*>(slots[lane]); };
        const Deferred first = of_lane(0);
        float rows[16][8 * PER_WORD], cols[2 * COUNT][8 * PER_WORD];
        if (!A_IN_REGISTERS) {
            for (int i = 0; i < 16; i++)
                read_operand_row<PER_WORD, unpack>(rows[i], first.first, thread_number() / LANES % 4 * 16 + i);
        } else {
            for (int lane = 0; lane < LANES; lane++)
                for (int i = 0; i < 4; i++)
                    unpack(&rows[lane / 4 + i % 2 * 8][(lane % 4 + i / 2 * 4) * PER_WORD],
                           reinterpret_cast<const uint32_t*>(of_lane(lane).first)[i]);
        }
        for (int j = 0; j < 2 * COUNT; j++) read_operand_row<PER_WORD, unpack>(cols[j], first.second, j);
        for (int lane = 0; lane < LANES; lane++) {
            float* d = static_cast<float*>(of_lane(lane).target);
            for (int i = 0; i < COUNT; i++) {
                const float *row = rows[lane / 4 + i / 2 % 2 * 8], *col = cols[i / 4 * 8 + lane % 4 * 2 + i % 2];
                d[i] = accumulate<8 * PER_WORD>(first.third ? d[i] : 0, row, col);
            }
        }
    });
}

inline void start_product(const Deferred& product) {
#ifndef LADDER_COUNTING  // counts need no sums
    defer(PRODUCTS, product);
#endif
}

}  // namespace emulator

template <int COUNT>
void wgmma(float (&d)[COUNT], uint64_t a, uint64_t b, bool accumulate) {
    emulator::start_product({emulator::run_wgmma<COUNT, 2, emulator::unpack_halves, false>, d, a, b, accumulate});
}

template <int COUNT>
void wgmma(float (&d)[COUNT], const uint32_t (&a)[4], uint64_t b, bool accumulate) {
    emulator::start_product({emulator::run_wgmma<COUNT, 2, emulator::unpack_halves>, d, uintptr_t(a), b, accumulate});
}

template <int COUNT>
void wgmma_tf32(float (&d)[COUNT], const uint32_t (&a)[4], uint64_t b, bool accumulate) {
    emulator::start_product({emulator::run_wgmma<COUNT, 1, emulator::unpack_tf32>, d, uintptr_t(a), b, accumulate});
}

inline void commit_products() { emulator::commit_group(emulator::PRODUCTS); }

template <int PENDING>
void wait_for_products() {
    emulator::complete_groups(emulator::PRODUCTS, PENDING);
}

template <int COUNT>
void shrink_registers() {}
template <int COUNT>
void grow_registers() {}
inline void begin_products() {}
inline void fence_for_products() {}
