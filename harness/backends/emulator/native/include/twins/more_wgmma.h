// CPU twins of ptx/more_wgmma.cuh. The templates of wgmma.h serve its other shapes.
#pragma once
#include "wgmma.h"

template <int COUNT>
void wgmma_tf32(float (&d)[COUNT], uint64_t a, uint64_t b, bool accumulate) {
    emulator::start_product<COUNT, 1, emulator::unpack_tf32, false>(d, a, b, accumulate);
}
