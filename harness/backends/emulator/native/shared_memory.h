// The scheduler's side of shared memory.
#pragma once
#include "runtime.h"

namespace emulator {

void lay_out_windows(const Job& job);

// Fills all shared memory with NaN, so that a value read before it is written spoils the result.
void poison_shared();

}  // namespace emulator
