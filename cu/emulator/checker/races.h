// Two accesses race if they share a byte, one writes, and nothing orders them.
#pragma once
#include <unordered_set>

#include "findings.h"
#include "ordering.h"
#include "shadow.h"

namespace emulator::checker {

inline const char* verb(int kind) { return kind == READ ? "reads" : kind == WRITE ? "writes" : "atomically updates"; }

class Races {
    struct Conflict {
        Mark now, earlier;
        const char* word;
        const Region* region;
        bool shared;
        char old_value[4];
    };

    // A write that changes nothing harms nobody. It is reported before it happens, so it is judged at the next one.
    std::vector<Conflict> undecided;
    std::unordered_set<uint64_t> fenced_blocks;

    bool is_ordered(const Mark& earlier, uint64_t block, unsigned thread) const {
        // Blocks can hand over data only with a fence. The rest of such a protocol is taken on trust.
        if (earlier.block != block) return fenced_blocks.count(earlier.block);
        return ordering.precedes(earlier.actor, earlier.time, thread);
    }

    Name actor_name(const Mark& mark) const {
        const bool is_copy = mark.actor >= job->block[0] * job->block[1] * job->cluster_blocks;
        return is_copy ? Name{"a bulk copy"} : thread_name(mark.actor, mark.block);
    }

    void announce(const Conflict& race) const {
        report(RACES, race.now.site, race.earlier.site, "%s %s %s, and %s %s it@, with no barrier between them",
               actor_name(race.now).text, verb(race.now.kind), element_name(*race.region, race.word, race.shared).text,
               actor_name(race.earlier).text, verb(race.earlier.kind));
    }

    // Drops the marks that `now` stands in for: whatever would race with them races with it, or with one that stays.
    void add(std::vector<Mark>& marks, const Mark& now, unsigned thread) const {
        const bool full = marks.size() == marks.capacity();
        if (now.kind == WRITE || full) {
            const auto is_replaced = [&](const Mark& mark) {
                if (mark.bytes & ~now.bytes) return false;
                if (now.kind == WRITE) return true;
                if (mark.kind != now.kind) return false;
                const bool has_twin = &mark != &marks[0] && marks[0].block != now.block && marks[0].bytes == mark.bytes;
                return mark.block != now.block ? has_twin : is_ordered(mark, now.block, thread);
            };
            marks.erase(std::remove_if(marks.begin(), marks.end(), is_replaced), marks.end());
            if (full && 2 * marks.size() > marks.capacity()) marks.reserve(2 * marks.capacity());
        }
        marks.push_back(now);
    }

  public:
    Ordering ordering;

    void launch_begins() { fenced_blocks.clear(), undecided.clear(); }
    void block_fenced(uint64_t block) { fenced_blocks.insert(block); }

    void decide() {
        for (const Conflict& race : undecided)
            if (memcmp(race.word, race.old_value, 4)) announce(race);
        undecided.clear();
    }

    // `thread` is the running one, which for a bulk copy is not the actor. A copy's bytes land later.
    void check(Word& word, const char* address, const Region& region, bool shared, const Mark& now, unsigned thread,
               bool is_copy) {
        for (const std::vector<Mark>* marks : {&word.writes, &word.reads}) {
            if (marks == &word.reads && now.kind == READ) break;
            for (const Mark& earlier : *marks) {
                if (!(earlier.bytes & now.bytes) || (earlier.kind == ATOMIC && now.kind == ATOMIC)) continue;
                if (is_ordered(earlier, now.block, thread)) continue;
                Conflict race = {now, earlier, address, &region, shared};
                memcpy(race.old_value, address, 4);
                now.kind == WRITE && !is_copy ? undecided.push_back(race) : announce(race);
                break;
            }
        }
        if (now.kind == WRITE && now.bytes == 0xf) word.reads.clear();
        std::vector<Mark>& marks = now.kind == READ ? word.reads : word.writes;
        const Mark* last = marks.empty() ? nullptr : &marks.back();
        if (last && last->actor == now.actor && last->block == now.block && last->bytes == now.bytes &&
            last->kind == now.kind)
            marks.pop_back();
        add(marks, now, thread);
    }
};

}  // namespace emulator::checker
