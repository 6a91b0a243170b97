#pragma once
#include "memory/outline.h"

namespace stratir::memory {

/// Whether the storage `to` may take over the bytes of `from` while it is first written. One store must make it, each
/// of whose runs reads an element of `from` that no other run needs, and writes the same element.
[[nodiscard]] bool is_made_in_place(const Outline& outline, const Outline::Storage& to, const Outline::Storage& from);

}  // namespace stratir::memory
