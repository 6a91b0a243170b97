#pragma once
#include <cstdint>
#include <string_view>

#include "ir/fwd.h"

namespace stratir::lower {

inline constexpr int64_t max_stage = 1000;

/// On a pipelined loop: "required", or "optional" where only double buffering was asked for.
inline constexpr std::string_view pipeline_key = "stratir.pipeline";
inline constexpr std::string_view async_stages_key = "software_pipeline_async_stages";
/// On the loop of one trip around each of its statements: lists with an entry for each part of the statement. A copy
/// that goes through registers has two parts, and an inner pipeline has three: its prologue, its body and its epilogue.
inline constexpr std::string_view stages_key = "stratir.stages";
inline constexpr std::string_view orders_key = "stratir.orders";
/// There too, where what the statement writes must have two copies at least.
inline constexpr std::string_view doubled_key = "stratir.doubled";

/// Hands the entries of `software_pipeline_stage` and `software_pipeline_order` to the statements that they count, so
/// that they stay with them while blocks are removed and buffers are placed. A loop without these annotations whose
/// body has a `double_buffer_scope` gets two stages. Level: blocks.
[[nodiscard]] ir::Function mark_pipelines(const ir::Function& function);

}  // namespace stratir::lower
