// The linker keeps initialised variables apart from uninitialised ones, so each kind needs a gap.
#include "device_variables.h"

namespace emulator {
namespace {

char among_zeroed[GAP_BYTES];
char among_initialised[1 + GAP_BYTES] = {1};

__attribute__((constructor)) void watch_both() { watch_gap(among_zeroed), watch_gap(among_initialised + 1); }

}  // namespace
}  // namespace emulator
