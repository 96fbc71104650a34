// A plain run: every block runs, and nothing watches.
#include "observer.h"

namespace emulator::observer {

void accessed(const Access&) {}
void launch_begins(const Job&) {}
void launch_ends() {}
bool block_begins(uint64_t, uint64_t) { return true; }
void block_ends() {}
void thread_ends() {}
void barrier_reached(const void*) {}
void block_synchronised(int) {}
void cluster_synchronised() {}
void warp_synchronised(unsigned) {}
void mbarrier_arrived(const void*) {}
void mbarrier_passed(const void*) {}
void bulk_copy_started(void*, const void*, int, const void*, const void*) {}

}  // namespace emulator::observer
