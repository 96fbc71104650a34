// Hopper's mbarriers and bulk copies. A barrier is named by its place in shared memory, and its state is kept apart.
#pragma once

namespace emulator::mbarrier {

void init(const void* barrier, int arrivals);
void arrive(const void* barrier, int expected_bytes);
void wait(const void* barrier, int parity);
void copy(void* to, const void* from, int bytes, const void* barrier);

}  // namespace emulator::mbarrier
