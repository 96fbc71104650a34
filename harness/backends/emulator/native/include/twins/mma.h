// CPU twins of ptx/mma.cuh.
#pragma once
#include "tensor_core.h"

__device__ inline void load_matrices(uint32_t (&out)[4], uint32_t row_address) {
    if (row_address % 16) emulator::fail_misaligned("ldmatrix");
    struct Slot {
        uint4 row;
        uint32_t* out;
    } slot = {*reinterpret_cast<const uint4*>(emulator::shared_pointer(row_address)), out};
    emulator::meet_in_warp(~0u, &slot, [](void* const* slots) {
        for (int lane = 0; lane < emulator::LANES; lane++)
            for (int i = 0; i < 4; i++)
                static_cast<Slot*>(slots[lane])->out[i] =
                    (&static_cast<Slot*>(slots[8 * i + lane / 4])->row.x)[lane % 4];
    });
}

namespace emulator {

// PER_WORD values share a register; `unpack` gives them as floats.
template <int PER_WORD, void (*unpack)(float*, uint32_t)>
void mma(float* d, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#ifdef LADDER_COUNTING  // counts need no sums
    return;
#endif
    struct Slot {
        float* d;
        const uint32_t* a;
        uint32_t b[2];
    } slot = {d, a, {b0, b1}};
    meet_in_warp(~0u, &slot, [](void* const* slots) {
        float rows[16][8 * PER_WORD], cols[8][8 * PER_WORD];
        for (int lane = 0; lane < LANES; lane++) {
            const Slot& own = *static_cast<Slot*>(slots[lane]);
            for (int i = 0; i < 4; i++)
                unpack(&rows[lane / 4 + i % 2 * 8][(lane % 4 + i / 2 * 4) * PER_WORD], own.a[i]);
            for (int i = 0; i < 2; i++) unpack(&cols[lane / 4][(lane % 4 + i * 4) * PER_WORD], own.b[i]);
        }
        for (int lane = 0; lane < LANES; lane++) {
            float* d = static_cast<Slot*>(slots[lane])->d;
            for (int i = 0; i < 4; i++)
                d[i] = accumulate<8 * PER_WORD>(d[i], rows[lane / 4 + i / 2 * 8], cols[lane % 4 * 2 + i % 2]);
        }
    });
}

}  // namespace emulator

inline void mma_fp16(float* d, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    emulator::mma<2, emulator::unpack_halves>(d, a, b0, b1);
}

inline void mma_tf32(float* d, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    emulator::mma<1, emulator::unpack_tf32>(d, a, b0, b1);
}
