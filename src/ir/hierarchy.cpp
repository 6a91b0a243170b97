#include "ir/hierarchy.h"

#include <span>

#include "support/error.h"

namespace stratir::ir {
namespace {

constexpr std::string_view scope_names[] = {"global", "shared",        "shared.dyn",    "warp",
                                            "local",  "wmma.matrix_a", "wmma.matrix_b", "wmma.accumulator"};

constexpr std::string_view thread_axis_names[] = {"blockIdx.x",  "blockIdx.y",  "blockIdx.z", "threadIdx.x",
                                                  "threadIdx.y", "threadIdx.z", "vthread.x",  "vthread.y",
                                                  "vthread.z",   "vthread"};

size_t position_of(std::string_view name, std::span<const std::string_view> names, std::string_view what) {
  for (size_t at = 0; at < names.size(); ++at) {
    if (names[at] == name) return at;
  }
  throw Error(cat("unknown ", what, ' ', quote(name))).help(cat("use one of ", join(names)));
}

}  // namespace

Owner owner_of(Scope scope) {
  switch (scope) {
    case Scope::global:
      return Owner::grid;
    case Scope::shared:
    case Scope::shared_dynamic:
      return Owner::block;
    case Scope::warp:
    case Scope::matrix_a:
    case Scope::matrix_b:
    case Scope::accumulator:
      return Owner::warp;
    case Scope::local:
      return Owner::thread;
  }
  STRATIR_UNREACHABLE();
}

std::string_view name_of(Scope scope) { return scope_names[static_cast<size_t>(scope)]; }
std::string_view name_of(ThreadAxis axis) { return thread_axis_names[static_cast<size_t>(axis)]; }

Scope parse_scope(std::string_view name) {
  // TVM's tags for the memories of other devices, as in "global.vtcm" and "local_L0A", change no result.
  const std::string_view untagged = name.substr(0, name.find_first_of("._:"));
  if (name.empty() || untagged == "global") return Scope::global;
  return untagged == "local" ? Scope::local : static_cast<Scope>(position_of(name, scope_names, "scope"));
}

ThreadAxis parse_thread_axis(std::string_view name) {
  if (name == "cthread") return ThreadAxis::virtual_any;
  return static_cast<ThreadAxis>(position_of(name, thread_axis_names, "thread axis"));
}

}  // namespace stratir::ir
