// Helper threads. Each lingers for a moment after its work, in case the next call comes at once,
// and then ends. So a stream of short calls starts no threads, and an idle program has none.
#pragma once
#include <atomic>
#include <chrono>
#include <thread>
#ifndef _WIN32
#include <pthread.h>
#endif

class alignas(64) Helper {
  public:
    typedef void (*Work)(void* context, int worker);

    // Counts `busy` down once `work` has run. Returns false if no thread can be had.
    static bool hire(Work work, void* context, int worker, std::atomic<int>* busy) {
        for (Helper* helper = all() + worker; helper < all() + MOST; ++helper) {
            int was = helper->state;
            if (was > IDLE || !helper->state.compare_exchange_strong(was, CLAIMED)) continue;
            helper->work = work, helper->context = context;
            helper->worker = worker, helper->busy = busy;
            helper->state = WORKING;
            try {
                if (was == ABSENT) std::thread(&Helper::serve, helper).detach();
                return true;
            } catch (const std::exception&) {
                helper->state = ABSENT;
                break;
            }
        }
        return false;
    }

  private:
    enum { ABSENT, IDLE, CLAIMED, WORKING };
    static constexpr int MOST = 2048;
    // Longer than the Python between two chunks, and too short to cost another library much.
    static constexpr std::chrono::microseconds LINGER{500};
    std::atomic<int> state;
    Work work;
    void* context;
    int worker;
    std::atomic<int>* busy;

    static Helper* all() {
        static Helper helpers[MOST];
#ifndef _WIN32
        // A forked child has none of its parent's threads.
        [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
            for (Helper& helper : helpers)
                if (helper.state != ABSENT) helper.state = ABSENT;
        });
#endif
        return helpers;
    }

    void serve() {
        do {
            std::atomic<int>* const finished = busy;
            work(context, worker);
            state = IDLE;
            --*finished;
        } while (is_hired_again());
    }

    bool is_hired_again() {
        const auto deadline = std::chrono::steady_clock::now() + LINGER;
        while (state != WORKING) {
            int idle = IDLE;
            const bool is_late = std::chrono::steady_clock::now() > deadline;
            if (is_late && state.compare_exchange_strong(idle, ABSENT)) return false;
            std::this_thread::yield();
        }
        return true;
    }
};
