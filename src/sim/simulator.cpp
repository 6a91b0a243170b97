#include "sim/simulator.h"

#include "sim/compiler.h"
#include "sim/machine.h"
#include "target/target.h"

namespace stratir::sim {

Options options_for(const Target& target) {
  Options options;
  if (target.warp_size > 1) options.warp_size = target.warp_size;
  options.scoped_barriers = target.kind != TargetKind::cuda;
  return options;
}

void Outcome::raise_findings() const {
  if (!findings.empty()) throw to_error(findings.front());
}

Program::Program(const ir::Function& function) : code_(std::make_shared<Bytecode>(compile(function, nullptr))) {}

Program::Program(const ir::Module& module, std::string_view key, bool counts) {
  const ir::Function* function = module.find(key);
  if (!function) throw Error(cat("the module has no function '", key, "'"));
  code_ = std::make_shared<Bytecode>(compile(*function, &module, counts));
}

Outcome Program::run(std::span<const Argument> arguments, const Options& options) const {
  return Machine(*code_, options).run(arguments);
}

}  // namespace stratir::sim
