// What the checker has found in one launch: the first fault of each kind.
#pragma once
#include <execinfo.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "../observer.h"

namespace emulator::checker {

// The last three are not wrong in themselves, but explain a wrong result.
enum Fault {
    BOUNDS,
    ALIGNMENT,
    INPUTS,
    RACES,
    RACES_BETWEEN_BLOCKS,
    UNINITIALISED,
    BARRIERS,
    EARLY_RETURN,
    READS_C,
    LOST_STORE,
    FAULT_COUNT
};

// harness/backends/emulator/checker.py lays out the same fields.
struct Finding {
    char message[400];  // empty if there is none; "@" stands for the line of `other_site`
    const void* other_site;
    const void* sites[12];  // the fault's own, then the calls that led there
};

inline Finding findings[FAULT_COUNT];
inline const Job* job;

inline bool found(Fault fault) { return findings[fault].message[0]; }

struct Name {
    char text[96];
};

// `thread` counts within the cluster that starts at block `first_block`.
inline Name thread_name(unsigned thread, uint64_t first_block) {
    const uint3 own = thread_index(thread), block = block_index(first_block + thread / job->block_threads());
    Name name;
    snprintf(name.text, sizeof name.text, "thread (%u,%u,%u) of block (%u,%u,%u)", own.x, own.y, own.z, block.x,
             block.y, block.z);
    return name;
}

// A buffer that the operation names, as checker.py describes it.
struct Operand {
    const char* name;
    unsigned item_bytes, is_written;
};

inline const Operand* operands;
inline size_t operand_count;

// Returns null for scratch, shared memory and variables.
inline const Operand* operand_in(const Region& region) {
    for (size_t i = 0; i < operand_count; i++)
        if (!strcmp(region.name, operands[i].name)) return operands + i;
    return nullptr;
}

// Only the operands have a known type. Other memory is taken to hold floats if the first operand does.
inline unsigned item_bytes(const Region& region) {
    if (const Operand* operand = operand_in(region)) return operand->item_bytes;
    return operand_count && operands[0].item_bytes != 4 ? 1 : 4;
}

inline Name element_name(const Region& region, const void* address, bool shared) {
    const long long offset = static_cast<const char*>(address) - region.start;
    Name name;
    if (!region.start) return snprintf(name.text, sizeof name.text, "%s", region.name), name;
    const unsigned bytes = item_bytes(region);
    snprintf(name.text, sizeof name.text, bytes == 1 ? "%s's byte %lld%s" : "%s[%lld]%s", region.name,
             offset >> __builtin_ctz(bytes), shared ? " (shared)" : "");
    return name;
}

__attribute__((format(printf, 4, 5))) inline void report(Fault fault, const void* site, const void* other_site,
                                                         const char* format, ...) {
    if (found(fault)) return;
    Finding& finding = findings[fault];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding.message, sizeof finding.message, format, arguments);
    va_end(arguments);
    finding.other_site = other_site, finding.sites[0] = site;
    if (interpreted_callers) return void(interpreted_callers(finding.sites + 1, 11));
    void* stack[24];
    int depth = backtrace(stack, 24), own = 0;
    while (own < depth && stack[own] != site) own++;
    for (int i = 1; i < 12 && own + i < depth; i++) finding.sites[i] = stack[own + i];
}

}  // namespace emulator::checker
