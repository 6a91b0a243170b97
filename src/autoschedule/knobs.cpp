#include "autoschedule/knobs.h"

#include <algorithm>

namespace stratir::autoschedule {

int64_t Knobs::choose(std::string name, std::vector<int64_t> options, int64_t fallback) {
  options.push_back(fallback);
  std::sort(options.begin(), options.end());
  options.erase(std::unique(options.begin(), options.end()), options.end());
  if (options.size() == 1) return fallback;

  Knob knob{prefix_ + std::move(name), std::move(options), fallback};
  for (const auto& [key, value] : choices_) {
    if (key == knob.name && std::binary_search(knob.options.begin(), knob.options.end(), value)) knob.chosen = value;
  }
  const auto known = std::find_if(asked_.begin(), asked_.end(), [&](const Knob& one) { return one.name == knob.name; });
  return (known == asked_.end() ? asked_.emplace_back(std::move(knob)) : *known = std::move(knob)).chosen;
}

}  // namespace stratir::autoschedule
