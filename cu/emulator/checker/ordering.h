// Which accesses are certain to come before which, whatever order a GPU runs the threads in: vector clocks.
#pragma once
#include <algorithm>
#include <map>
#include <memory>
#include <vector>

#include "../runtime.h"

namespace emulator::checker {

// An actor is a thread of the cluster, or the bulk copies that one mbarrier counts.
class Ordering {
    static constexpr size_t MOST_MBARRIERS = 256;
    using Clocks = std::vector<uint32_t>;

    struct Channel {
        unsigned actor;
        Clocks arrived, completed;
    };

    std::vector<uint32_t> own;  // each actor's time, which moves on whenever it tells others how far it has come
    std::vector<std::shared_ptr<const Clocks>> known;  // by thread; those that have just met share one
    std::map<const void*, Channel> channels;
    Clocks published;  // by fences, for whoever next does an atomic

    static void merge(Clocks& into, const Clocks& from) {
        into.resize(std::max(into.size(), from.size()));
        for (size_t i = 0; i < from.size(); i++) into[i] = std::max(into[i], from[i]);
    }

    void release(unsigned thread, Clocks& into) {
        merge(into, *known[thread]);
        into[thread] = own[thread]++;
    }

    void acquire(unsigned thread, const Clocks& from) {
        if (from.empty()) return;
        auto clocks = std::make_shared<Clocks>(*known[thread]);
        merge(*clocks, from);
        known[thread] = clocks;
    }

    Channel& channel(const void* barrier) {
        const unsigned actor = known.size() + channels.size() % MOST_MBARRIERS;
        return channels.try_emplace(barrier, Channel{actor}).first->second;
    }

  public:
    void reset(unsigned threads) {
        own.assign(threads + MOST_MBARRIERS, 1);
        known.assign(threads, std::make_shared<const Clocks>(own.size()));
        channels.clear(), published.clear();
    }

    uint32_t time(unsigned actor) const { return own[actor]; }
    bool precedes(unsigned actor, uint32_t time, unsigned thread) const {
        return actor == thread || time <= (*known[thread])[actor];
    }

    // The threads first + i, for each i below `count` that `takes_part`, learn all that any of them knows.
    template <class Predicate>
    void meet(unsigned first, unsigned count, Predicate takes_part) {
        auto clocks = std::make_shared<Clocks>(own.size());
        std::shared_ptr<const Clocks> merged;
        for (unsigned i = 0; i < count; i++) {
            if (!takes_part(i)) continue;
            if (known[first + i] != merged) merge(*clocks, *(merged = known[first + i]));
            (*clocks)[first + i] = own[first + i]++;
            known[first + i] = clocks;
        }
    }

    void arrive(unsigned thread, const void* barrier) { release(thread, channel(barrier).arrived); }
    void pass(unsigned thread, const void* barrier) { acquire(thread, channel(barrier).completed); }
    unsigned copier(const void* barrier) { return channel(barrier).actor; }

    void end_phase(const void* barrier) {
        Channel& ended = channel(barrier);
        ended.completed = ended.arrived;
        ended.completed.resize(own.size());
        ended.completed[ended.actor] = own[ended.actor]++;
    }

    void fence(unsigned thread) { acquire(thread, published), release(thread, published); }
    void atomic(unsigned thread) { acquire(thread, published); }
};

}  // namespace emulator::checker
