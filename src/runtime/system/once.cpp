#include "runtime/system/once.h"

#include <pthread.h>

namespace stratir::runtime {
namespace {

std::atomic<unsigned> forks{0};
[[maybe_unused]] const int registration = pthread_atfork(nullptr, nullptr, [] { ++forks; });

}  // namespace

unsigned fork_count() { return forks.load(std::memory_order_relaxed); }

}  // namespace stratir::runtime
