#pragma once
#include <map>
#include <string_view>
#include <vector>

#include "codegen/spirv/constants.h"
#include "support/dtype.h"

namespace stratir::codegen::spirv {

using Id = uint32_t;
using Words = std::vector<uint32_t>;

/// Puts the instructions of a module with one function into their sections, and keeps types and constants unique.
class Writer {
 public:
  enum Section : uint8_t {
    capabilities,
    extensions,
    imports,
    entry,
    names,
    decorations,
    globals,
    locals,
    code,
    section_count
  };

  [[nodiscard]] Id new_id() { return next_id_++; }
  void write(Section section, Constant op, const Words& operands);
  /// Leaves out an instruction that the module already has.
  void write_once(Section section, Constant op, const Words& operands);
  /// An instruction with a result.
  Id define(Section section, Constant op, Id type, const Words& operands);

  /// Also asks for the capability that the type needs.
  Id type(DType dtype);
  Id type(Constant op, const Words& operands);
  /// A type of its own, for one that gets decorations.
  Id new_type(Constant op, const Words& operands);
  Id pointer(Constant storage, Id pointee) { return type(OpTypePointer, {storage, pointee}); }
  /// `bits` holds a signed value with its sign extended.
  Id constant(DType dtype, uint64_t bits);
  Id word(uint32_t value) { return constant(dtypes::u32, value); }

  void require(Constant capability, std::string_view extension = {});
  void name(Id id, std::string_view text);

  /// The module, with `locals` and `code` as the body of `function`.
  [[nodiscard]] Words finish(Id function);

 private:
  Words sections_[section_count];
  std::map<Words, Id> known_;
  Id next_id_ = 1;
};

/// `before`, the text as a string operand, and `after`.
[[nodiscard]] Words with_text(Words before, std::string_view text, const Words& after = {});

}  // namespace stratir::codegen::spirv
