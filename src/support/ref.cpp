#include "support/ref.h"

namespace stratir {

void RefCounted::release() const noexcept {
  if (count_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
}

}  // namespace stratir
