#include "runtime/saved/file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "runtime/cpu/compiler.h"
#include "runtime/cuda/compiler.h"
#include "runtime/saved/cbor.h"
#include "runtime/saved/consistency.h"
#include "runtime/saved/description.h"
#include "runtime/system/files.h"
#include "runtime/system/sha256.h"
#include "support/error.h"

namespace stratir::runtime {
namespace {

constexpr std::string_view signature = "\x89STRATIR";
constexpr size_t version_bytes = 4;
constexpr size_t length_bytes = 8;
constexpr size_t header_bytes = signature.size() + version_bytes + length_bytes;

std::vector<Image> images_of(const Program& program, const ModuleData& data, const Dict& origin) {
  if (!program.images.empty() || program.kernels.empty()) return program.images;
  if (data.kind == "cpu") return {image_for_cpu(program)};
  const Value* arch = origin.find("arch");
  return data.kind == "cuda" && arch ? images_for_cuda(program, arch->text()) : std::vector<Image>();
}

[[noreturn]] void refuse_file(std::string_view name, std::string_view problem, std::string help) {
  throw Error(cat("cannot load ", name, ": ", problem)).help(std::move(help));
}

[[noreturn]] void refuse_damage(std::string_view name, std::string_view sign) {
  refuse_file(name, cat("it is damaged, as ", sign), "copy it again, or build the module and save it again");
}

/// The checksum is tested before the version, so that damage is never taken for a newer format.
std::string_view contents_of(std::string_view bytes, std::string_view name) {
  if (bytes.empty()) refuse_damage(name, "it is empty");
  if (!signature.starts_with(bytes.substr(0, signature.size()))) {
    refuse_file(name, "it is not a saved Stratir module, or its start is damaged",
                bytes.starts_with("\177ELF") ? "a library that TVM exported cannot be loaded: build its program again"
                                             : "Module.save writes such files");
  }
  if (bytes.size() < header_bytes + sha256_digits) refuse_damage(name, "it is truncated");
  const uint64_t length = read_big_endian(bytes.substr(header_bytes - length_bytes, length_bytes));
  const size_t room = bytes.size() - header_bytes - sha256_digits;
  if (length > room) refuse_damage(name, cat("it is truncated: ", length - room, " bytes are missing"));
  const size_t end = header_bytes + length;
  if (sha256(bytes.substr(0, end)) != bytes.substr(end)) refuse_damage(name, "its checksum does not match");
  const uint64_t version = read_big_endian(bytes.substr(signature.size(), version_bytes));
  if (version > module_format) {
    refuse_file(name, cat("its format has version ", version, ", and this release reads up to ", module_format),
                "upgrade to a newer Stratir");
  }
  return bytes.substr(header_bytes, length);
}

SavedModule decode(std::string_view contents) {
  const Value description = from_cbor(contents);
  const Value* origin = description.dict().find("origin");
  SavedModule module{module_from(description.dict()), origin ? origin->dict() : Dict()};
  require_consistency(module.data);
  return module;
}

}  // namespace

std::string pack_module(SavedModule module) {
  for (Program& program : module.data.programs) program.images = images_of(program, module.data, module.origin);
  Dict description = describe_module(std::move(module.data));
  description.set("origin", std::move(module.origin));
  const std::string contents = to_cbor(std::move(description));
  std::string bytes(signature);
  append_big_endian(bytes, module_format, version_bytes);
  append_big_endian(bytes, contents.size(), length_bytes);
  bytes += contents;
  return bytes + sha256(bytes);
}

SavedModule unpack_module(std::string_view bytes, std::string_view name) {
  const std::string_view contents = contents_of(bytes, name);
  SavedModule module;
  try {
    module = decode(contents);
  } catch (const Error& error) {
    refuse_file(name, error.cause(), "if a newer Stratir saved it, upgrade to that one");
  }
  for (const Program& program : module.data.programs) {
    if (module.data.kind != "cpu" || program.images.empty()) continue;
    if (const std::string misfit = misfit_with_cpu(program.images.front()); !misfit.empty()) {
      refuse_file(name, cat("it is ", misfit),
                  "build it on this machine, or on another of its kind for an older CPU, as with \"cpu -mcpu=x86-64\"");
    }
  }
  return module;
}

SavedModule read_module(const std::string& path) {
  require_plain_path(path);
  const std::string name = cat("'", path, "'");
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat facts{};
  if (!file || fstat(file.descriptor(), &facts) != 0) refuse_file(name, std::strerror(errno), "");
  if (S_ISCHR(facts.st_mode) || S_ISBLK(facts.st_mode)) refuse_file(name, "it is a device, not a file", "");
  const std::optional<std::string> bytes = file.read_all();
  if (!bytes) refuse_file(name, std::strerror(errno), "");
  return unpack_module(*bytes, name);
}

}  // namespace stratir::runtime
