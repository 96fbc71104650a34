// Stands in for ThreadSanitizer's runtime: code compiled with -fsanitize=thread reports each load and store here,
// just before it happens. Accesses to stacks and to the emulator's own variables are reported too.
#include <string.h>

#include "observer.h"

using namespace emulator;

#define SITE __builtin_return_address(0)
#define HOOKS(prefix, bytes)                                                                               \
    void __tsan_##prefix##read##bytes(void* address) { observer::accessed({address, bytes, READ, SITE}); } \
    void __tsan_##prefix##write##bytes(void* address) { observer::accessed({address, bytes, WRITE, SITE}); }

extern "C" {

HOOKS(, 1) HOOKS(, 2) HOOKS(, 4) HOOKS(, 8) HOOKS(, 16);
HOOKS(unaligned_, 2) HOOKS(unaligned_, 4) HOOKS(unaligned_, 8) HOOKS(unaligned_, 16);

// From g++ 11 and clang 11 on, volatile accesses are reported apart from others. A read may be a spin on a flag.
#define VOLATILE_HOOKS(bytes)                                                               \
    void __tsan_volatile_read##bytes(void* address) {                                       \
        poll_memory(address), observer::accessed({address, bytes, READ, SITE, true, true}); \
    }                                                                                       \
    void __tsan_volatile_write##bytes(void* address) {                                      \
        if (!is_on_a_stack(address)) note_progress();                                       \
        observer::accessed({address, bytes, WRITE, SITE, true, true});                      \
    }
VOLATILE_HOOKS(1) VOLATILE_HOOKS(2) VOLATILE_HOOKS(4) VOLATILE_HOOKS(8) VOLATILE_HOOKS(16);

void __tsan_read_range(void* address, size_t bytes) { observer::accessed({address, bytes, READ, SITE, false}); }
void __tsan_write_range(void* address, size_t bytes) { observer::accessed({address, bytes, WRITE, SITE, false}); }

void* __tsan_memcpy(void* to, const void* from, size_t bytes) {
    observer::accessed({from, bytes, READ, SITE, false});
    observer::accessed({to, bytes, WRITE, SITE, false});
    return memmove(to, from, bytes);
}
void* __tsan_memmove(void* to, const void* from, size_t bytes) { return __tsan_memcpy(to, from, bytes); }
void* __tsan_memset(void* to, int value, size_t bytes) {
    observer::accessed({to, bytes, WRITE, SITE, false});
    return memset(to, value, bytes);
}

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_update(void*, void*) {}
void __tsan_vptr_read(void*) {}

// -fsanitize-coverage=trace-pc calls this at the start of each basic block. coverage.py reads the flags.
__attribute__((visibility("default"))) bool ladder_blocks_run[1 << 22];
void __sanitizer_cov_trace_pc() { ladder_blocks_run[uintptr_t(SITE) / 4 % sizeof ladder_blocks_run] = true; }
}
