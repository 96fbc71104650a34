// A __syncthreads() that only some of a block's threads reach.
//
// The hardware counts a thread that has returned as arrived, so one that returns with nothing more to do is no fault.
// One that skips the barrier and works on is, and so are threads that wait at different barriers.
#pragma once
#include <map>
#include <set>
#include <vector>

#include "findings.h"

namespace emulator::checker {

class Barriers {
    struct Block {
        const void* site = nullptr;  // where the first of the waiting threads is
        int waiter = -1, absent = -1;
        std::map<const void*, int> work_of_absent;  // the last access of each thread that has returned, and one such
        std::set<const void*> work_before;          // that of each waiting thread, which came before the barrier
    };

    Block blocks[MOST_CLUSTER_BLOCKS];
    std::vector<const void*> work;  // by thread: an access since its last barrier
    uint64_t first_block;

  public:
    void reset(unsigned threads, uint64_t first) {
        for (Block& block : blocks) block = {};
        work.assign(threads, nullptr), first_block = first;
    }

    void worked(const void* site) { work[thread_number()] = site; }

    void reached(const void* site, bool is_aligned) {
        Block& block = blocks[block_rank()];
        block.work_before.insert(work[thread_number()]), work[thread_number()] = nullptr;
        if (!block.site) block.site = site, block.waiter = thread_number();
        if (is_aligned && block.site != site && !found(BARRIERS))
            report(BARRIERS, site, block.site, "%s waits at this barrier, but %s waits at another@",
                   thread_name(thread_number(), first_block).text, thread_name(block.waiter, first_block).text);
    }

    void returned() {
        Block& block = blocks[block_rank()];
        if (block.absent < 0) block.absent = thread_number();
        if (work[thread_number()]) block.work_of_absent.emplace(work[thread_number()], thread_number());
    }

    void released(int rank) {
        Block& block = blocks[rank];
        if (block.absent >= 0) {
            const Name waiter = thread_name(block.waiter, first_block);
            bool works_on = false;
            for (const auto& [site, thread] : block.work_of_absent)
                if (!block.work_before.count(site)) {
                    works_on = true;
                    report(BARRIERS, block.site, site, "%s waits at this barrier, but %s skips it and works on@",
                           waiter.text, thread_name(thread, first_block).text);
                }
            if (!works_on)
                report(EARLY_RETURN, block.site, nullptr, "%s waits at this barrier, but %s has returned", waiter.text,
                       thread_name(block.absent, first_block).text);
        }
        block.site = nullptr, block.work_before.clear(), block.work_of_absent.clear();
    }
};

}  // namespace emulator::checker
