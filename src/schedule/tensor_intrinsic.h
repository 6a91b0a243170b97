#pragma once
#include <optional>
#include <string_view>

#include "ir/function.h"

namespace stratir::schedule {

/// Two functions of like parameters that compute the same: plain loops to look for, and what to put in their place.
struct TensorIntrinsic {
  ir::Function description;
  ir::Function implementation;
};

/// Finds an intrinsic of the user's by its name.
using IntrinsicSource = std::optional<TensorIntrinsic> (*)(std::string_view name);

/// Refuses two functions whose parameters differ.
void check_intrinsic(const TensorIntrinsic& intrinsic);

/// The intrinsics of tensor cores, which are made from their names, as docs/tensor-cores.md lists them.
/// Their statements get `span`.
[[nodiscard]] std::optional<TensorIntrinsic> built_in_intrinsic(std::string_view name, const Span& span = {});

}  // namespace stratir::schedule
