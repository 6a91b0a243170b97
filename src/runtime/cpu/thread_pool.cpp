#include "runtime/cpu/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/cpu/processor.h"
#include "runtime/cpu/workspace.h"
#include "runtime/system/once.h"

namespace stratir::runtime {
namespace {

/// Long enough to bridge the gap between the loops of a call, or between calls from Python.
constexpr std::chrono::microseconds spin_time{200};
/// More than one, so that a thread that is late or slow loses a part of its share to the others.
constexpr int64_t chunks_per_thread = 4;
constexpr size_t cache_line = 64;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Linux may wake a thread on its waker's core, and leave the two there for seconds while another core idles.
/// The thread is not pinned, so that processes which share a machine do not pile up on the same cores.
void move_away_from(int core) {
  cpu_set_t allowed;
  if (core < 0 || sched_getcpu() != core || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

/// Waits for a condition by spinning at first, and then asleep.
class Signal {
 public:
  template <class Condition>
  void wait_until(const Condition& holds) {
    const auto deadline = std::chrono::steady_clock::now() + spin_time;
    do {
      for (int i = 0; i < 128; ++i) {
        if (holds()) return;
        relax();
      }
      std::this_thread::yield();
    } while (std::chrono::steady_clock::now() < deadline);
    std::unique_lock lock(mutex_);
    ++sleepers_;
    awake_.wait(lock, holds);
    --sleepers_;
  }

  void notify() {
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    awake_.notify_all();
  }

 private:
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable awake_;
};

Status run_task(ParallelTask task, int64_t begin, int64_t end, void* closure) {
  const WorkspaceScope scope;
  return task(begin, end, closure, &host_services());
}

/// Each thread has a share of a loop's chunks, the same in every loop so that its data stays in its cache, and then
/// takes what is left of the others'. So a loop never waits for a thread that has not woken up.
class Pool {
 public:
  explicit Pool(int threads) : shares_(threads) {}

  [[nodiscard]] bool is_of_this_process() const { return forks_ == fork_count(); }

  Status run(int64_t extent, ParallelTask task, void* closure) {
    const auto threads = std::ssize(shares_);
    if (threads == 1 || is_busy_.exchange(true, std::memory_order_acquire)) return run_task(task, 0, extent, closure);
    if (!has_started_) start_workers();
    const int64_t chunks = std::min(extent, threads * chunks_per_thread);
    loop_ = {task, closure, extent, chunks};
    status_.store(0, std::memory_order_relaxed);
    unfinished_.store(chunks, std::memory_order_relaxed);
    for (int64_t i = 0; i < threads; ++i) {
      shares_[i].end = boundary(chunks, threads, i + 1);
      shares_[i].left.store(shares_[i].end - boundary(chunks, threads, i), std::memory_order_release);
    }
    callers_core_.store(sched_getcpu(), std::memory_order_relaxed);
    ++round_;
    started_.notify();
    work(0);
    finished_.wait_until([&] { return unfinished_ == 0; });
    const Status status = status_.load(std::memory_order_relaxed);
    is_busy_.store(false, std::memory_order_release);
    return status;
  }

 private:
  struct Loop {
    ParallelTask task;
    void* closure;
    int64_t extent;
    int64_t chunks;
  };
  struct alignas(cache_line) Share {
    std::atomic<int64_t> left{0};
    int64_t end = 0;
  };

  /// Where part `index` starts, when `total` is cut into `parts` nearly equal ones. The larger parts are spread
  /// out, so that the threads' shares are nearly equal too.
  static int64_t boundary(int64_t total, int64_t parts, int64_t index) {
    return total / parts * index + total % parts * index / parts;
  }

  void start_workers() {
    has_started_ = true;
    // Signals are for the program's own threads, and a new thread inherits the mask.
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    try {
      for (size_t i = 1; i < shares_.size(); ++i) std::thread([this, i] { serve(i); }).detach();
    } catch (const std::system_error&) {
      // The threads that did start take the shares of those that could not.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void serve(size_t self) {
    for (uint64_t seen = 0;;) {
      started_.wait_until([&] { return round_ != seen; });
      seen = round_;
      move_away_from(callers_core_.load(std::memory_order_relaxed));
      work(self);
    }
  }

  void work(size_t self) {
    int64_t done = 0;
    for (size_t step = 0; step < shares_.size(); ++step) {
      Share& share = shares_[(self + step) % shares_.size()];
      int64_t left = share.left.load(std::memory_order_relaxed);
      while (left > 0) {
        if (!share.left.compare_exchange_weak(left, left - 1, std::memory_order_acquire, std::memory_order_relaxed))
          continue;
        // The loop cannot end before this chunk is counted, so only now is it safe to read.
        run_chunk(share.end - left);
        ++done;
        --left;
      }
    }
    if (done > 0 && (unfinished_ -= done) == 0) finished_.notify();
  }

  void run_chunk(int64_t chunk) {
    if (status_.load(std::memory_order_relaxed) != 0) return;
    const Status status = run_task(loop_.task, boundary(loop_.extent, loop_.chunks, chunk),
                                   boundary(loop_.extent, loop_.chunks, chunk + 1), loop_.closure);
    if (status != 0) status_.store(status, std::memory_order_relaxed);
  }

  const unsigned forks_ = fork_count();
  std::vector<Share> shares_;
  std::atomic<bool> is_busy_{false};
  bool has_started_ = false;
  alignas(cache_line) std::atomic<uint64_t> round_{0};
  std::atomic<int> callers_core_{-1};
  Loop loop_{};
  std::atomic<Status> status_{0};
  alignas(cache_line) std::atomic<int64_t> unfinished_{0};
  alignas(cache_line) Signal started_;
  Signal finished_;
};

/// A pool is never destroyed. After a fork its threads are gone and its locks may be held, so it is left as it is.
Pool& pool() {
  static std::atomic<Pool*> current{nullptr};
  Pool* found = current.load(std::memory_order_acquire);
  if (found && found->is_of_this_process()) return *found;
  auto made = std::make_unique<Pool>(thread_count());
  return current.compare_exchange_strong(found, made.get()) ? *made.release() : *found;
}

Status parallel_for(int64_t extent, ParallelTask task, void* closure) {
  if (extent <= 0) return 0;
  return extent == 1 ? run_task(task, 0, 1, closure) : pool().run(extent, task, closure);
}

constexpr HostServices services{parallel_for, allocate_workspace, release_workspace};

}  // namespace

const HostServices& host_services() { return services; }

}  // namespace stratir::runtime
