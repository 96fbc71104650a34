#include "device_variables.h"

#include <string.h>
#include <sys/mman.h>

namespace emulator {
namespace {

// A function, since a kernel's variables are made while the library loads, before this file's own would be.
std::vector<char*>& gaps() {
    static std::vector<char*> starts;
    return starts;
}

}  // namespace

std::vector<Region>& device_variables() {
    static std::vector<Region> regions;
    return regions;
}

char* device_variable(const char* name, size_t bytes, const void* first_value) {
    const int flags = MAP_PRIVATE | MAP_ANON | MAP_NORESERVE;
    void* memory = mmap(nullptr, bytes + 2 * GAP_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory == MAP_FAILED) fail("no memory for %s", name);
    char* const start = static_cast<char*>(memory) + GAP_BYTES;
    if (first_value) memcpy(start, first_value, bytes);
    watch_gap(start - GAP_BYTES), watch_gap(start + bytes);
    device_variables().push_back({name, start, bytes});
    return start;
}

void watch_gap(char* start) { gaps().push_back(start); }

bool any_gap_was_written() {
    static char zeros[GAP_BYTES];
    bool was_written = false;
    for (char* gap : gaps())
        if (memcmp(gap, zeros, GAP_BYTES)) memset(gap, 0, GAP_BYTES), was_written = true;
    return was_written;
}

}  // namespace emulator
