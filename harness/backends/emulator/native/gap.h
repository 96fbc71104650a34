// A kernel's __device__ variables lie in one library with the emulator's own. gap.cpp is linked on both sides of the
// kernel, so that an index which runs off those variables lands in a gap, and is seen there.
#pragma once
#include <stddef.h>

namespace emulator {

constexpr size_t GAP_BYTES = 64 * 1024;
constexpr int MOST_GAPS = 4;

// The scheduler fails a launch after which these bytes are not all zero.
void watch_gap(char* start);

}  // namespace emulator
