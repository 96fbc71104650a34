// What the checker has found in one launch: the first fault of each kind.
#pragma once
#include <execinfo.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "../observer.h"

namespace emulator::checker {

// The last two are not wrong in themselves, but explain a wrong result.
enum Fault { BOUNDS, ALIGNMENT, INPUTS, RACES, UNINITIALISED, BARRIERS, EARLY_RETURN, READS_C, FAULT_COUNT };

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
    const unsigned per_block = job->block[0] * job->block[1], in_block = thread % per_block;
    const uint64_t block = first_block + thread / per_block, plane = uint64_t(job->grid[0]) * job->grid[1];
    Name name;
    snprintf(name.text, sizeof name.text, "thread (%u,%u,0) of block (%u,%u,%u)", in_block % job->block[0],
             in_block / job->block[0], unsigned(block % job->grid[0]), unsigned(block % plane / job->grid[0]),
             unsigned(block / plane));
    return name;
}

inline Name element_name(const Region& region, const void* address, bool shared) {
    const long long offset = static_cast<const char*>(address) - region.start;
    Name name;
    snprintf(name.text, sizeof name.text, "%s[%lld]%s", region.name, offset >> 2, shared ? " (shared)" : "");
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
    void* stack[24];
    int depth = backtrace(stack, 24), own = 0;
    while (own < depth && stack[own] != site) own++;
    for (int i = 1; i < 12 && own + i < depth; i++) finding.sites[i] = stack[own + i];
}

}  // namespace emulator::checker
