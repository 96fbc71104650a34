// CPU twins of ptx/wgmma.cuh. A product reads its operands and writes its sums at the wait.
#pragma once
#include "tensor_core.h"

namespace emulator {

// Finds one half of the 32 bytes of an operand's row, and tells the observer that it is read.
__device__ inline const uint4* operand_chunk(uint64_t descriptor, int row, int chunk) {
    const uint32_t start = (descriptor & 0x3fff) << 4, group_stride = (descriptor >> 32 & 0x3fff) << 4;
    const uint32_t address = start + row / 8 * group_stride + row % 8 * 128 + chunk * 16;
    const char* found = shared_pointer(address ^ (address >> 7 & 7) << 4);
#ifdef LADDER_INSTRUMENTED
    note_async_read(found, 16);
#endif
    return reinterpret_cast<const uint4*>(found);
}

// Reads one row of an operand. PER_WORD values share a word; `unpack` gives them as floats.
template <int PER_WORD, void (*unpack)(float*, uint32_t)>
void read_operand_row(float* to, uint64_t descriptor, int row) {
    for (int chunk = 0; chunk < 2; chunk++) {
        const uint4 words = peek(operand_chunk(descriptor, row, chunk));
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

// A product may read its operands from now until the wait. One lane of each warp reports the start of that.
template <int COUNT, int PER_WORD, void (*unpack)(float*, uint32_t), bool A_IN_REGISTERS = true>
__device__ void start_product(float* d, uint64_t a, uint64_t b, bool accumulate) {
    require_wgmma_fence();
#ifndef LADDER_COUNTING  // counts need no sums
#ifdef LADDER_INSTRUMENTED
    for (int i = 0; lane() == 0 && i < 4 * COUNT; i++) operand_chunk(b, i / 2, i % 2);
    for (int i = 0; lane() == 0 && !A_IN_REGISTERS && i < 32; i++)
        operand_chunk(a, thread_number() / LANES % 4 * 16 + i / 2, i % 2);
#endif
    defer(PRODUCTS, {run_wgmma<COUNT, PER_WORD, unpack, A_IN_REGISTERS>, d, a, b, accumulate});
#endif
}

}  // namespace emulator

template <int COUNT>
void wgmma(float (&d)[COUNT], uint64_t a, uint64_t b, bool accumulate) {
    emulator::start_product<COUNT, 2, emulator::unpack_halves, false>(d, a, b, accumulate);
}

template <int COUNT>
void wgmma(float (&d)[COUNT], const uint32_t (&a)[4], uint64_t b, bool accumulate) {
    emulator::start_product<COUNT, 2, emulator::unpack_halves>(d, uintptr_t(a), b, accumulate);
}

template <int COUNT>
void wgmma_tf32(float (&d)[COUNT], const uint32_t (&a)[4], uint64_t b, bool accumulate) {
    emulator::start_product<COUNT, 1, emulator::unpack_tf32>(d, uintptr_t(a), b, accumulate);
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
inline void begin_products() { emulator::note_wgmma_fence(); }
inline void fence_for_products() { emulator::fence_async_proxy(true, false); }
