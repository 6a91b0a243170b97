#include "sim/pages.h"

#include <sys/mman.h>

#include <cstdlib>

#include "support/error.h"

namespace stratir::sim {
namespace {

constexpr size_t smallest_mapping = 1 << 16;
/// A larger tensor may well be one of which a test touches a corner.
constexpr size_t largest_populated = 1 << 24;

}  // namespace

void Pages::reserve(size_t bytes) {
  if (data_ && bytes <= bytes_) return;
  release();
  void* data = bytes < smallest_mapping
                   ? std::calloc(bytes + 1, 1)
                   : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (!data || data == MAP_FAILED) {
    throw Error(cat("the simulator cannot get ", bytes, " bytes of memory")).help("simulate smaller sizes");
  }
  data_ = data;
  bytes_ = bytes;
}

void Pages::populate() const {
#ifdef MADV_POPULATE_WRITE
  if (bytes_ >= smallest_mapping && bytes_ <= largest_populated) madvise(data_, bytes_, MADV_POPULATE_WRITE);
#endif
}

void Pages::release() {
  if (bytes_ < smallest_mapping) {
    std::free(data_);
  } else {
    munmap(data_, bytes_);
  }
  data_ = nullptr;
  bytes_ = 0;
}

}  // namespace stratir::sim
