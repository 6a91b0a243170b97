#include <algorithm>

#include "script/builtins/call.h"

namespace stratir::script {
namespace {

const Table& table() {
  static const Table all = [] {
    Table filled;
    for (const auto add :
         {add_arithmetic, add_values, add_calls, add_async_copies, add_buffers, add_blocks, add_statements, add_python})
      add(filled);
    return filled;
  }();
  return all;
}

struct Alias {
  std::string_view path;
  std::string_view package;
  Dialect dialect = Dialect::tirx;
};

/// The packages that a script can import with no Python present.
constexpr Alias packages[] = {
    {"T.axis", "T.axis"},     {"stratir", "stratir"},       {"stratir.script", "tvm.script"},
    {"tvm", "tvm"},           {"tvm.script", "tvm.script"}, {"tvm.script.T", "T"},
    {"tvm.script.I", "I"},    {"tvm.script.ir", "I"},       {"tvm.script.tir", "T", Dialect::tir},
    {"tvm.script.tirx", "T"}, {"typing", "typing"},
};

/// TVM's groups of instructions for one kind of device.
constexpr std::string_view device_groups[] = {"T.cuda", "T.metal", "T.nvshmem", "T.ptx", "T.ptx_legacy", "T.webgpu"};

constexpr std::pair<std::string_view, Decorator::Kind> decorators[] = {
    {"T.prim_func", Decorator::Kind::function},
    {"T.macro", Decorator::Kind::macro},
    {"T.inline", Decorator::Kind::macro},
    {"I.ir_module", Decorator::Kind::module},
    {"tvm.script.ir_module", Decorator::Kind::module},
};

constexpr std::pair<std::string_view, DType> short_types[] = {
    {"boolean", dtypes::boolean}, {"bf16", dtypes::bf16}, {"f16", dtypes::f16}, {"f32", dtypes::f32},
    {"f64", dtypes::f64},         {"i8", dtypes::i8},     {"i16", dtypes::i16}, {"i32", dtypes::i32},
    {"i64", dtypes::i64},         {"u8", dtypes::u8},     {"u16", dtypes::u16}, {"u32", dtypes::u32},
    {"u64", dtypes::u64},
};

std::optional<Object> find_type(std::string_view name) {
  if (name == "let") return Object::of(Type{dtypes::none, true});
  if (const std::optional<DType> dtype = DType::find(name)) return Object::of(Type{*dtype});
  for (const auto& [spelling, dtype] : short_types) {
    if (spelling == name) return Object::of(Type{dtype});
  }
  return {};
}

std::optional<Object> find_member(const Package& package, std::string_view name) {
  const std::string path = cat(package.path, ".", name);
  if (const Builtin* builtin = find_builtin(path)) return Object::of(Native{builtin, package.dialect});
  if (auto type = package.path == "T" ? find_type(name) : std::nullopt) return type;
  for (const auto& [spelling, kind] : decorators) {
    if (spelling == path) return Object::of(Decorator{kind, package.dialect});
  }
  for (const Alias& alias : packages) {
    if (alias.path == path) return Object::of(Package{std::string(alias.package), alias.dialect});
  }
  for (const std::string_view group : device_groups) {
    if (path == group || (path.starts_with(cat(group, ".")) && !name.ends_with("__")))
      return Object::of(Package{path, package.dialect, true});
  }
  return {};
}

}  // namespace

void Table::add(std::string name, std::string_view signature, Object (*run)(Call&), int detail) {
  const Builtin& builtin = builtins_.emplace_back(Builtin{std::move(name), signature, run, detail});
  by_name_[builtin.name] = &builtin;
}

const Builtin* Table::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

const Builtin* find_builtin(std::string_view name) { return table().find(name); }

std::optional<Object> find_global(std::string_view name) {
  const Builtin* builtin = find_builtin(name == "TypeVar" ? "typing.TypeVar" : name);
  return builtin ? Object::of(Native{builtin, Dialect::tirx}) : std::optional<Object>();
}

std::vector<std::string> member_names(const Package& package) {
  std::vector<std::string> names;
  const std::string prefix = package.path + ".";
  const auto offer = [&](std::string_view path) {
    if (path.starts_with(prefix) && path.find('.', prefix.size()) == std::string_view::npos)
      names.emplace_back(path.substr(prefix.size()));
  };
  for (const Builtin& builtin : table().all()) offer(builtin.name);
  for (const auto& [path, kind] : decorators) offer(path);
  for (const Alias& alias : packages) offer(alias.path);
  if (package.path == "T") {
    for (const auto& [spelling, dtype] : short_types) names.push_back(dtype.name());
    names.insert(names.end(), {"handle", "let"});
  }
  return names;
}

Object member_of(const Package& package, std::string_view name, const Host* host) {
  if (std::optional<Object> member = find_member(package, name)) return *member;
  if (package.path[0] != 'T' && package.path[0] != 'I') {
    if (host) return host->import(package.path, name);
    return package.path == "tvm" && name.starts_with("tir") ? Object::of(Package{"T"})
                                                            : Object::of(Unavailable{cat(package.path, ".", name)});
  }
  Error error(cat(package.path, " has no '", name, "'"));
  const std::string near = nearest_word(name, member_names(package));
  throw near.empty() ? std::move(error) : std::move(error).help(cat("did you mean ", package.path, ".", near, "?"));
}

Object import_package(std::string_view path, const Host* host) {
  const std::string_view top = path.substr(0, path.find('.'));
  if (top != "tvm" && top != "stratir" && top != "typing") {
    return host ? host->import(path, "") : Object::of(Unavailable{std::string(path)});
  }
  Object found = Object::of(Package{std::string(top)});
  for (std::string_view rest = path.substr(top.size()); !rest.empty();) {
    const std::string_view name = rest.substr(1, rest.find('.', 1) - 1);
    const auto* package = found.as<Package>();
    if (!package) return host ? host->import(path, "") : found;
    found = member_of(*package, name, host);
    rest.remove_prefix(name.size() + 1);
  }
  return found;
}

}  // namespace stratir::script
