// A call has dozens of jobs of a few microseconds, so idle workers spin rather than sleep. Two
// things keep that from starving other processes on the same cores. A waiting thread soon yields
// its core, and then sleeps. And nobody waits for a worker that has not started: each thread has a
// share of the tasks, and takes over the others' when it is done with its own.
#include "threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>

namespace native {
namespace {

constexpr int kSpinsBeforeYielding = 200;
constexpr std::chrono::microseconds kTimeBeforeSleeping{1000};

void wait_a_moment(int attempt) {
  if (attempt >= kSpinsBeforeYielding) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

class Pool {
 public:
  // Returns false, having done nothing, if another caller is using the pool.
  bool try_run(int threads, Size count, Task task, const void* context) {
    const std::unique_lock lock(in_use_, std::try_to_lock);
    if (!lock) return false;
    if (threads != wanted_threads_) restart(threads);

    const Size sharing = size();
    for (Size id = 0; id < sharing; ++id) {
      shares_[id].next.store(count * id / sharing, std::memory_order_relaxed);
      shares_[id].end = count * (id + 1) / sharing;
    }
    task_ = task;
    context_ = context;
    ++phase_;
    if (sleeping_ > 0) wake_all();
    work(0);
    ++phase_;
    for (int attempt = 0; working_ > 0; attempt += attempt < kSpinsBeforeYielding) {
      wait_a_moment(attempt);
    }
    if (out_of_memory_.load() && out_of_memory_.exchange(false)) throw std::bad_alloc();
    return true;
  }

 private:
  struct alignas(64) Share {
    std::atomic<Size> next{0};
    Size end = 0;
  };

  Size size() const { return static_cast<Size>(workers_.size()) + 1; }

  void restart(int threads) {
    stopping_ = true;
    wake_all();
    for (std::thread& worker : workers_) worker.join();
    workers_.clear();
    stopping_ = false;
    wanted_threads_ = threads;
    try {
      while (size() < threads) workers_.emplace_back(&Pool::serve, this, size());
    } catch (const std::system_error&) {
      // A container may allow fewer threads, which only costs time.
    }
  }

  void wake_all() {
    const std::lock_guard lock(sleep_);
    awake_.notify_all();
  }

  void work(Size id) {
    const Size sharing = size();
    for (Size turn = 0; turn < sharing; ++turn) {
      Share& share = shares_[(id + turn) % sharing];
      for (Size left; (left = share.end - share.next.load(std::memory_order_relaxed)) > 0;) {
        // Each claim stalls the reading of weights, so it takes a third of what is left.
        const Size claimed = ceil_div(left, 3);
        const Size first = share.next.fetch_add(claimed, std::memory_order_relaxed);
        try {
          for (Size index = first; index < std::min(first + claimed, share.end); ++index) {
            task_(context_, index);
          }
        } catch (const std::bad_alloc&) {
          out_of_memory_ = true;
        }
      }
    }
  }

  void serve(Size id) {
    uint64_t seen = 0;
    while (!stopping_) {
      wait_for_change(seen);
      seen = phase_;
      if (seen % 2 == 0) continue;
      // If the job is still open after this count, its caller cannot return without seeing it.
      ++working_;
      if (phase_ == seen) work(id);
      --working_;
    }
  }

  void wait_for_change(uint64_t seen) {
    using Clock = std::chrono::steady_clock;
    const auto has_changed = [&] { return phase_ != seen || stopping_; };
    const Clock::time_point bedtime = Clock::now() + kTimeBeforeSleeping;
    for (int attempt = 0; attempt < kSpinsBeforeYielding || Clock::now() < bedtime; ++attempt) {
      if (has_changed()) return;
      wait_a_moment(attempt);
    }
    std::unique_lock lock(sleep_);
    ++sleeping_;
    awake_.wait(lock, has_changed);
    --sleeping_;
  }

  std::mutex in_use_;
  int wanted_threads_ = 1;
  std::vector<std::thread> workers_;

  alignas(64) std::atomic<uint64_t> phase_{0};  // It is odd while a job is open.
  Task task_ = nullptr;
  const void* context_ = nullptr;
  std::atomic<bool> stopping_{false};
  std::atomic<bool> out_of_memory_{false};
  std::atomic<int> sleeping_{0};
  alignas(64) std::atomic<int> working_{0};
  Share shares_[kMostThreads];

  std::mutex sleep_;
  std::condition_variable awake_;
};

std::atomic<int> thread_count{1};

// The pool is never destroyed, as its threads may be at work when the process exits. A forked child
// has none of those threads, and may have inherited held locks, so it gets a new pool.
Pool* pool = new Pool;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });

}  // namespace

void set_threads(int count) { thread_count = count; }

int threads() { return thread_count; }

void run_tasks(Size count, Task task, const void* context) {
  if (pool->try_run(thread_count, count, task, context)) return;
  for (Size index = 0; index < count; ++index) task(context, index);
}

}  // namespace native
