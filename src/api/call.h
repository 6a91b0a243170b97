#pragma once
#include <memory>
#include <span>

#include "runtime/module.h"
#include "stratir/runtime.h"

struct StratirModule {
  std::shared_ptr<const stratir::runtime::Module> module;
};

namespace stratir::api {

/// `stratir_call`, with exceptions.
StratirValue call(const runtime::Module& module, const char* function, std::span<const StratirValue> values);

}  // namespace stratir::api
