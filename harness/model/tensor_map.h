// What stands in a CUtensorMap within a plan: the arguments of cuTensorMapEncodeTiled. The emulator
// reads them as they are. For a GPU, backends/cuda/launches.cpp has the driver encode them.
#pragma once
#include <stdint.h>

struct TensorMap {
    static constexpr uint64_t MARK = 0x70616d2d726f736e;

    uint64_t mark, address, strides[4];
    uint32_t last[5];  // each dimension's size, less one
    uint16_t box[5];
    uint8_t element_strides[5], data_type, element_bytes, rank, interleave, swizzle, l2_promotion, fills_with_nan;
};
