// The swizzle that tensor copies and wgmma share.
#pragma once
#include <stdint.h>

namespace emulator::ptx {

// Within rows of `width` bytes (16 for none, 32, 64 or 128), the 16-byte chunks change places by the address's bits 7
// to 9.
constexpr uint32_t swizzled(uint32_t address, int width) { return address ^ (address >> 7 & (width / 16 - 1)) << 4; }

}  // namespace emulator::ptx
