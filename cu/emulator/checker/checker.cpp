// The observer behind `ladder sanitize`: overruns, misalignment, races, uninitialised reads and divergent barriers.
#include "barriers.h"
#include "bounds.h"
#include "races.h"

namespace emulator::checker {
namespace {

constexpr uint32_t SHARED_POISON = 0xffffffff;

uint32_t global_poison;  // what the harness fills unwritten buffers with
Shadow shadow;
Races races;
Barriers barriers;
Region arena;
uint64_t block;

Name running() { return thread_name(thread_number(), block); }
unsigned per_block() { return job->block[0] * job->block[1] * job->block[2]; }
bool is_input(const Region& region) { return !strcmp(region.name, "A") || !strcmp(region.name, "B"); }

// The access must not happen, so the launch ends here.
[[noreturn]] void stop(Fault fault) { fail("%s", findings[fault].message); }

const Region& require_inside(const Access& access, bool shared) {
    size_t count = job->buffer_count;
    const Region* regions = shared ? shared_regions(&count) : job->buffers;
    const Region& region = *nearest(regions, count, access.address, access.bytes);
    if (const uint64_t out = excess(region, access.address, access.bytes)) {
        if (out > uint64_t{1} << 36)
            report(BOUNDS, access.site, nullptr, "%s %s an address that is in no buffer", running().text,
                   verb(access.kind));
        else
            report(BOUNDS, access.site, nullptr, "%s %s %zu bytes at %s, whose length is %llu", running().text,
                   verb(access.kind), access.bytes, element_name(region, access.address, shared).text,
                   (unsigned long long)region.bytes / 4);
        stop(BOUNDS);
    }
    if (access.aligned && uintptr_t(access.address) % access.bytes) {
        report(ALIGNMENT, access.site, nullptr, "%s %s %zu bytes at %s, whose address is no multiple of %zu",
               running().text, verb(access.kind), access.bytes, element_name(region, access.address, shared).text,
               access.bytes);
        stop(ALIGNMENT);
    }
    return region;
}

void check_written(const Access& access, const char* word, const Region& region, bool shared) {
    uint32_t value;
    memcpy(&value, word, 4);
    if (value != (shared ? SHARED_POISON : global_poison)) return;
    const Fault fault = strcmp(region.name, "C") || shared ? UNINITIALISED : READS_C;
    if (!found(fault))
        report(fault, access.site, nullptr, "%s reads %s, which nothing has written", running().text,
               element_name(region, word, shared).text);
}

// `copy` marks a write that only starts here.
void check(const Access& access, unsigned actor, bool copy = false) {
    const bool shared = !excess(arena, access.address, 1);
    if (!access.bytes || (!shared && is_program_data(access.address))) return;
    const Region& region = require_inside(access, shared);
    const bool input = !shared && is_input(region);
    if (input && access.kind != READ && !found(INPUTS))
        report(INPUTS, access.site, nullptr, "%s writes %s, an input", running().text,
               element_name(region, access.address, false).text);
    if (shared || access.kind != READ) barriers.worked(access.site);

    const uintptr_t start = uintptr_t(access.address), end = start + access.bytes;
    for (uintptr_t place = start & ~uintptr_t{3}; place < end; place += 4) {
        const char* address = reinterpret_cast<const char*>(place);
        if (input) {
            if (access.kind == READ) check_written(access, address, region, false);
            continue;
        }
        const uint8_t bytes =
            0xf << (start > place ? start - place : 0) & 0xf >> (end < place + 4 ? place + 4 - end : 0);
        Word& word = shadow.at(place);
        if (shared && word.block != block)
            word.writes.clear(), word.reads.clear(), word.block = block, word.written = 0, word.awaited = nullptr;
        if (access.kind != WRITE && bytes & ~word.written) check_written(access, address, region, shared);
        if (access.kind != READ) word.written |= bytes;
        if (access.kind == WRITE)
            word.awaited = copy && actor == unsigned(thread_number()) ? access.site : nullptr;
        else if (word.awaited && !found(RACES))
            report(RACES, access.site, word.awaited, "%s reads %s before the wait for its copy@", running().text,
                   element_name(region, address, shared).text);
        const Mark mark = {access.site,     block, races.ordering.time(actor),
                           uint16_t(actor), bytes, uint8_t(access.kind)};
        if (!found(RACES)) races.check(word, address, region, shared, mark, thread_number(), copy);
    }
}

}  // namespace

extern "C" {

__attribute__((visibility("default"))) const Finding* ladder_findings() { return findings; }
__attribute__((visibility("default"))) void ladder_set_poison(uint32_t word) { global_poison = word; }

// -fsanitize=bounds and -fsanitize=alignment call these two. They see what the stream cannot: an index past an array
// of registers, and one member of a misaligned float4.
struct Place {
    const char* file;
    unsigned line, column;
};

void __ubsan_handle_out_of_bounds(Place* place, uintptr_t index) {
    static std::unordered_set<const Place*> excused;
    if (excused.count(place) || (flattens_an_array(place->file, place->line) && excused.insert(place).second)) return;
    const char* type = *reinterpret_cast<const char* const*>(place + 1) + 4;  // its name follows two 16-bit fields
    report(BOUNDS, __builtin_return_address(0), nullptr, "%s uses index %d of an array of type %s", running().text,
           int(index), type);
    stop(BOUNDS);
}

void __ubsan_handle_type_mismatch_v1(Place* place, const void* address) {
    const int alignment = 1 << reinterpret_cast<const unsigned char*>(place + 1)[sizeof(void*)];
    if (is_on_a_stack(address)) return;  // the compiler keeps such an array in registers
    const Access access = {address, size_t(alignment), READ, __builtin_return_address(0)};
    const bool shared = !excess(arena, address, 1);
    if (shared || !is_program_data(address)) require_inside(access, shared);
}
}

}  // namespace emulator::checker

namespace emulator::observer {

using namespace checker;

void accessed(const Access& access) {
    if (access.kind != READ) races.decide();
    if (!job || is_on_a_stack(access.address)) return;
    if (access.kind == ATOMIC) races.ordering.atomic(thread_number());
    check(access, thread_number());
}

void launch_begins(const Job& launch) {
    job = &launch, arena = shared_arena();
    memset(findings, 0, sizeof findings);
    races.launch_begins();
}

void launch_ends() { shadow.clear(), job = nullptr; }

bool block_begins(uint64_t first) {
    block = first;
    races.ordering.reset(per_block() * job->cluster_blocks);
    barriers.reset(per_block() * job->cluster_blocks, first);
    return true;
}

void block_ends() { races.decide(); }
void thread_ends() { barriers.returned(); }
void barrier_reached(const void* site) { barriers.reached(site); }

void block_synchronised(int rank) {
    barriers.released(rank);
    races.ordering.meet(rank * per_block(), per_block(), [](unsigned) { return true; });
}

void cluster_synchronised() {
    races.ordering.meet(0, per_block() * job->cluster_blocks, [](unsigned) { return true; });
}

void warp_synchronised(unsigned mask) {
    races.ordering.meet(thread_number() - lane(), LANES, [=](unsigned i) { return mask >> i & 1; });
}

void mbarrier_arrived(const void* barrier) { races.ordering.arrive(thread_number(), barrier); }
void mbarrier_phase_ended(const void* barrier) { races.ordering.end_phase(barrier); }
void mbarrier_passed(const void* barrier) { races.ordering.pass(thread_number(), barrier); }
void fenced() { races.ordering.fence(thread_number()), races.block_fenced(block); }

void async_copy_started(void* to, size_t bytes, const void* site) {
    races.decide();
    check({to, bytes, WRITE, site, false}, thread_number(), true);
}

void bulk_copy_started(void* to, const void* from, int bytes, const void* barrier, const void* site) {
    races.decide();
    check({from, size_t(bytes), READ, site, false}, thread_number());
    check({to, size_t(bytes), WRITE, site, false}, races.ordering.copier(barrier), true);
}

}  // namespace emulator::observer
