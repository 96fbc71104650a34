// The __device__ variables of a kernel that the host's compiler has built. Each is moved between gaps of its own, so
// that an index which runs off it lands in no other, and is seen.
//
// Constants and a function's static variables stay in the library, among the emulator's own data. gap.cpp is linked on
// both sides of the kernel, and gives them gaps as a group.
#pragma once
#include <vector>

#include "runtime.h"

namespace emulator {

constexpr size_t GAP_BYTES = 64 * 1024;

// The scheduler fails a launch after which these bytes are not all zero.
void watch_gap(char* start);

// Checks the gaps, and leaves them all zero.
bool any_gap_was_written();

std::vector<Region>& device_variables();

}  // namespace emulator
