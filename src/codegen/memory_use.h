#pragma once
#include <unordered_map>

#include "ir/function.h"

namespace stratir::codegen {

/// The name in an external call that only brings an address into the cache. The address need not be valid.
inline constexpr std::string_view prefetch_function = "__builtin_prefetch";

/// How a function uses the memory behind each pointer, through all the buffers that share it.
class MemoryUse {
 public:
  enum class Origin : uint8_t { unknown, tensor, allocation };
  struct Facts {
    Origin origin = Origin::unknown;
    bool is_read = false;
    bool is_written = false;
    bool escapes = false;  ///< Its address is kept or handed on, so it also counts as read and written.
    bool has_views = false;
    int widest_access = 1;  ///< In bytes.
  };

  explicit MemoryUse(const ir::Function& function);

  /// For a buffer that a rewrite has made since.
  void add_allocation(const ir::Buffer& buffer) { facts_[buffer->data].origin = Origin::allocation; }

  [[nodiscard]] Facts of(const ir::Var& data) const;
  /// Whether a kernel may declare a parameter `restrict`, which lets a compiler move its accesses across barriers.
  [[nodiscard]] bool may_restrict(const ir::Var& data) const;
  [[nodiscard]] bool may_overlap(const ir::Buffer& a, const ir::Buffer& b) const;

 private:
  void record(const ir::Expr& expr);
  void record(const ir::Stmt& stmt);
  Facts& touch(const ir::Buffer& buffer, DType accessed);

  std::unordered_map<ir::Var, Facts> facts_;
  bool noalias_;
  bool threads_talk_ = false;
  bool orders_global_memory_ = false;
};

}  // namespace stratir::codegen
