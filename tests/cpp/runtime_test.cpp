#include <gtest/gtest.h>

#include <thread>

#include "runtime/cpu/thread_pool.h"
#include "runtime/shader_launch.h"
#include "runtime/system/cache.h"
#include "runtime/system/files.h"
#include "runtime/system/sha256.h"

namespace stratir::runtime {
namespace {

void on_threads(int count, FunctionRef<void(int)> work) {
  std::vector<std::thread> threads;
  for (int i = 0; i < count; ++i) threads.emplace_back([=] { work(i); });
  for (std::thread& thread : threads) thread.join();
}

TEST(ThreadPool, RunsEachIterationOnceForConcurrentCallers) {
  setenv("STRATIR_NUM_THREADS", "4", 1);
  const ParallelTask count = [](int64_t begin, int64_t end, void* counts, const HostServices* host) {
    // Left for the pool to free.
    int* const step = static_cast<int*>(host->allocate(sizeof(int)));
    *step = 1;
    for (int64_t i = begin; i < end; ++i) static_cast<int*>(counts)[i] += *step;
    return Status{0};
  };
  on_threads(3, [&](int) {
    for (int round = 0; round < 2000; ++round) {
      std::vector<int> counts(round % 40);
      ASSERT_EQ(host_services().parallel_for(std::ssize(counts), count, counts.data()), 0);
      ASSERT_EQ(counts, std::vector<int>(counts.size(), 1));
    }
  });
}

TEST(Workspace, IsAStackWhoseBlocksAreKept) {
  const HostServices& host = host_services();
  void* const outer = host.allocate(100);
  void* const inner = host.allocate(0);
  EXPECT_NE(outer, inner);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(inner) % workspace_alignment, 0U);
  host.release(outer);
  EXPECT_EQ(host.allocate(50), outer);
  EXPECT_EQ(host.allocate(-1), nullptr);
  host.release(outer);
}

TEST(Cache, GivesEachKeyItsOwnContentsAmongThreads) {
  const ScratchFolder folder;
  setenv("STRATIR_CACHE_DIR", folder.path("").c_str(), 1);
  on_threads(4, [](int) {
    for (int i = 0; i < 50; ++i) {
      const std::string contents(i * 100, 'x');
      ASSERT_EQ(cached({"size", std::to_string(i)}, [&] { return contents; }), contents);
    }
  });
  EXPECT_EQ(cached({"size", "1"}, [] { return std::string("made again"); }).size(), 100U);
  EXPECT_EQ(cached({"siz", "e1"}, [] { return std::string("another key"); }), "another key");
  unsetenv("STRATIR_CACHE_DIR");
}

TEST(Sha256, MatchesTheStandardsExamples) {
  EXPECT_EQ(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(sha256(std::string(1'000'000, 'a')), "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
}

TEST(FoldGrid, CoversTheGridWithinTheLimitsAnd32Bits) {
  for (const std::array<int64_t, 3> grid :
       {std::array<int64_t, 3>{65535, 2, 3}, {65536, 1, 1}, {7, 1, 70001}, {INT32_MAX, 1, 1}}) {
    const Groups folded = fold_grid(grid, {65535, 65535, 65535});
    const int64_t total = int64_t{folded[0]} * folded[1] * folded[2];
    EXPECT_LE(std::max({folded[0], folded[1], folded[2]}), 65535U);
    EXPECT_GE(total, grid[0] * grid[1] * grid[2]);
    EXPECT_LT(total, grid[0] * grid[1] * grid[2] + 65535);
  }
}

}  // namespace
}  // namespace stratir::runtime
