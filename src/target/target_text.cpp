#include <algorithm>
#include <charconv>

#include "support/error.h"
#include "target/target.h"

namespace stratir {
namespace {

struct Family {
  std::string_view model;
  const char* arch;
};

/// A tag is known by a part of its model's name. The first match counts.
constexpr Family nvidia_families[] = {
    {"h100", "sm_90"},   {"h200", "sm_90"},   {"b100", "sm_100"},  {"b200", "sm_100"},   {"rtx-a", "sm_86"},
    {"a100", "sm_80"},   {"a30", "sm_80"},    {"a10", "sm_86"},    {"a16", "sm_86"},     {"a40", "sm_86"},
    {"l4", "sm_89"},     {"t4", "sm_75"},     {"v100", "sm_70"},   {"p100", "sm_60"},    {"quadro-rtx", "sm_75"},
    {"rtx-20", "sm_75"}, {"rtx-30", "sm_86"}, {"rtx-40", "sm_89"}, {"rtx-50", "sm_120"}, {"gtx-16", "sm_75"},
    {"gtx-10", "sm_61"}, {"orin", "sm_87"},   {"xavier", "sm_72"}, {"tx2", "sm_62"},     {"nano", "sm_53"},
};

Dict options_of_tag(std::string_view tag) {
  for (const Family& family : nvidia_families) {
    if (!tag.starts_with("nvidia/") || tag.find(family.model) == std::string_view::npos) continue;
    Dict options;
    options.set("kind", "cuda");
    options.set("arch", family.arch);
    options.set("tag", std::string(tag));
    return options;
  }
  throw Error(cat("unknown target tag ", quote(tag))).help("give the kind and its options, like \"cuda -arch=sm_80\"");
}

Value option_value(std::string_view key, std::string_view text) {
  if (key == "keys" || key == "mattr" || key == "libs") {
    std::vector<Value> items;
    for (const std::string& item : split_text(text, ",")) items.emplace_back(item);
    return items;
  }
  if (text == "true" || text == "True" || text == "false" || text == "False") return text.size() == 4;
  int64_t number = 0;
  const auto [stop, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (problem == std::errc() && stop == text.data() + text.size()) return number;
  return std::string(text);
}

}  // namespace

Dict parse_target_options(std::string_view text) {
  const std::vector<std::string> words = split_text(text, " \t\n");
  if (words.empty()) throw Error("the target is empty").help("use a kind such as \"cpu\" or \"cuda\"");
  Dict options;
  if (words[0].find('/') == std::string_view::npos) {
    options.set("kind", words[0]);
  } else {
    options = options_of_tag(words[0]);
  }
  for (size_t at = 1; at < words.size(); ++at) {
    const size_t start = words[at].find_first_not_of('-');
    if (start == 0 || start == std::string_view::npos) {
      throw Error(cat("cannot read ", quote(words[at]), " in the target ", quote(text)))
          .help("write an option as -name=value");
    }
    const std::string_view option = std::string_view(words[at]).substr(start);
    const size_t equals = option.find('=');
    const std::string_view key = option.substr(0, equals);
    if (equals != std::string_view::npos) {
      options.set(key, option_value(key, option.substr(equals + 1)));
    } else if (at + 1 < words.size() && !words[at + 1].starts_with('-')) {
      options.set(key, option_value(key, words[++at]));
    } else {
      options.set(key, true);
    }
  }
  return options;
}

}  // namespace stratir
