// Threads without OpenMP. A team lives for one call, so several can run side by side.
#pragma once
#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

#include "helpers.h"

// Lets worker 0, the calling thread, ask Python now and then whether to stop.
class Watch {
  public:
    bool (*poll)(void*) = nullptr;
    void* context = nullptr;

    // `effort` is roughly the number of operations since this worker last asked.
    bool stopped(int worker, int64_t effort) {
        if (worker == 0 && (unclocked_effort += effort) >= EFFORT_PER_CLOCK_READ) {
            unclocked_effort = 0;
            if (Clock::now() - last_poll >= POLL_PERIOD && !halted) {
                if (poll(context)) stop();
                last_poll = Clock::now();
            }
        }
        return halted.load(std::memory_order_relaxed);
    }
    void stop() { halted = true; }

  private:
    using Clock = std::chrono::steady_clock;
    static constexpr int64_t EFFORT_PER_CLOCK_READ = 1 << 16;
    // Taking the GIL can cost 5 ms beside a busy Python thread.
    static constexpr std::chrono::milliseconds POLL_PERIOD{80};
    std::atomic<bool> halted{false};
    char apart_from_halted[64];  // Other workers read `halted`; only worker 0 writes below.
    int64_t unclocked_effort = 0;
    Clock::time_point last_poll = Clock::now();
};

// How far a chain of tasks has come, for tasks that can start before those ahead of them finish.
class Progress {
  public:
    void reach(int64_t mark) { reached.store(mark, std::memory_order_release); }
    bool wait_for(int64_t mark, Watch* watch, int worker) {
        while (reached.load(std::memory_order_acquire) < mark) {
            if (watch->stopped(worker, 1 << 12)) return false;
            std::this_thread::yield();
        }
        return true;
    }

  private:
    std::atomic<int64_t> reached{0};
};

typedef void (*Task)(void* context, int64_t task, int worker, int slot);

// Tasks run on any worker and leave their results in slot `task % slots`. They are committed one
// at a time and in order, so the thread count never changes a sum. A task starts only when all
// earlier rounds are committed, which is the barrier between descent steps.
struct Job {
    void* context;
    Task work, commit;  // With no commit, tasks wait for nothing and there is one round.
    int64_t tasks_per_round, rounds, effort_per_task;
    int workers, slots;
};

class Team {
  public:
    Team(const Job& job, Watch& watch) : job(job), watch(watch), finished(job.slots, false) {}

    void run() {
        std::atomic<int> busy{job.workers - 1};
        const Helper::Work work = [](void* team, int worker) {
            static_cast<Team*>(team)->take_tasks(worker);
        };
        for (int worker = 1; worker < job.workers; ++worker)
            if (!Helper::hire(work, this, worker, &busy)) --busy;  // Fewer give the same result.
        take_tasks(0);
        while (busy) {
            watch.stopped(0, EFFORT_PER_YIELD);
            std::this_thread::yield();
        }
    }

  private:
    static constexpr int SPINS_BEFORE_YIELD = 4000;
    static constexpr int EFFORT_PER_YIELD = 1 << 12;
    const Job& job;
    Watch& watch;
    const int64_t tasks = job.tasks_per_round * job.rounds;
    std::vector<bool> finished;
    // It is no std::mutex, which from a recent MSVC crashes beside an older msvcp140.dll.
    std::atomic<bool> committing{false};
    std::atomic<int64_t> next{0}, committed{0};

    bool wait_for(int worker, int64_t commits) {
        for (int64_t spins = 0; committed.load(std::memory_order_acquire) < commits; ++spins) {
            const bool patient = spins > SPINS_BEFORE_YIELD;
            if (watch.stopped(worker, patient ? EFFORT_PER_YIELD : 0)) return false;
            if (patient) std::this_thread::yield();
        }
        return true;
    }

    void take_tasks(int worker) {
        for (int64_t task; (task = next++) < tasks;) {
            if (!job.commit) {
                if (watch.stopped(worker, job.effort_per_task)) return;
                job.work(job.context, task, worker, worker);
                continue;
            }
            const int slot = int(task % job.slots);
            if (!wait_for(worker, task - task % job.tasks_per_round) ||
                !wait_for(worker, task - job.slots + 1) ||
                watch.stopped(worker, job.effort_per_task))
                return;
            job.work(job.context, task, worker, slot);
            // A sleeping lock would cost more than the commit that it waits for.
            while (committing.exchange(true, std::memory_order_acquire)) {
                if (watch.stopped(worker, EFFORT_PER_YIELD)) return;
                std::this_thread::yield();
            }
            finished[slot] = true;
            for (int64_t due = committed; finished[due % job.slots]; committed = ++due) {
                finished[due % job.slots] = false;
                job.commit(job.context, due, worker, int(due % job.slots));
            }
            committing.store(false, std::memory_order_release);
        }
    }
};

static inline void run(const Job& job, Watch& watch) {
    if (job.workers > 1) return Team(job, watch).run();
    for (int64_t task = 0; task < job.tasks_per_round * job.rounds; ++task) {
        if (watch.stopped(0, job.effort_per_task)) return;
        job.work(job.context, task, 0, 0);
        if (job.commit) job.commit(job.context, task, 0, 0);
    }
}
