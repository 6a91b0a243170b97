#pragma once
#include <cstdint>
#include <string>
#include <vector>

#include "ir/expr.h"
#include "sim/counts.h"
#include "sim/finding.h"
#include "sim/operations.h"

/// What the simulator runs. A lane is one thread of a block, or one virtual thread of such a thread. An instruction
/// acts on all active lanes, and host code has one lane. Calls are inlined, and vectors are taken apart into scalars.
namespace stratir::sim {

/// A set of axes, each with the bit of its `ir::ThreadAxis`. Nested plain "vthread" loops take the bits above those.
using Axes = uint16_t;
inline constexpr int axis_count = 16;
inline constexpr Axes block_axes = 0b111;
inline constexpr Axes thread_axes = 0b111'000;
inline constexpr Axes virtual_axes = 0xffff & ~(block_axes | thread_axes);
[[nodiscard]] constexpr Axes bit_of(ir::ThreadAxis axis) { return static_cast<Axes>(1 << static_cast<int>(axis)); }

/// A wider vector is moved in pieces of this size.
inline constexpr int widest_access = 16;

/// A register. Those below zero hold constants, and the default one holds zero.
struct Reg {
  int32_t index = 0;
  Axes axes = 0;         ///< The axes whose variables went into the value.
  bool varying = false;  ///< It has a value for each lane, and not one for all.
  bool is_data = false;  ///< It comes from memory, and not from sizes and loop variables alone.
};

enum class Op : uint8_t {
  compute,      ///< out = operation(a, b, c), of `number` operands.
  select,       ///< As `compute`, but only the chosen side can make the result unspecified.
  splat,        ///< Each lane of out = a.
  assign,       ///< out = a, in the active lanes alone.
  spoil,        ///< Where a holds, out is unspecified: the `Finding::Kind` `number`, with b as the culprit.
  require,      ///< A finding if a is unspecified.
  assertion,    ///< An error unless a holds.
  branch,       ///< Runs body where a holds, and other elsewhere.
  loop,         ///< Runs body with out counting from 0 up to a.
  parallel,     ///< As `loop`, with the iterations checked against each other as region `number`.
  while_loop,   ///< Runs other, and then body where a holds, until it holds nowhere.
  label,        ///< Runs body, and then takes back the lanes that left for label `number`.
  leave,        ///< The active lanes go to the end of label `number`.
  launch,       ///< Runs other, which gives the extents, and then body for each block of region `number`.
  extent,       ///< Axis `number` has the extent a.
  coordinate,   ///< out = the place along axis `number`, which a loop says has the extent a.
  once,         ///< Runs body in the lanes that are first along the axes `number`.
  in_turn,      ///< Runs body for one place along the axes `number` after another.
  tick,         ///< The barrier that follows a statement until barriers are explicit.
  barrier,      ///< For the `ir::Scope` `number`.
  shuffle,      ///< out = a of another lane. `number` is the intrinsic, and extra is (mask, lane, width).
  active_mask,  ///< out = the active lanes of the warp.
  warp_place,   ///< out = the thread's place in its warp.
  load_matrix,  ///< Matrix call `number`. extra is the lanes of the thread's row, and then those of the result.
  mma,          ///< Matrix call `number`. extra is the lanes of a, b, c and the result.
  reduce,       ///< Across the axes `number`. extra is (totals..., others...), and body adds the others to the totals.
  allocate,     ///< Storage `number` is new, and has a bytes.
  commit,       ///< Closes each lane's group of asynchronous copies.
  wait,         ///< Lands all but the last a groups.
  probe,        ///< Shows a to the counter, as probe `number`.
  locate,       ///< out = the byte offset of access `number`, or -1 if it is out of bounds.
  aligned,      ///< A finding unless the offset a of access `number` is a multiple of b.
  load,         ///< out = access `number`, at the offset a.
  store,        ///< Access `number`, at the offset a, = b.
  atomic,       ///< As `load`, and then combines the value with b, or swaps it for c if it is b.
};

struct Instruction;
using Code = std::vector<Instruction>;

struct Instruction {
  Op op{};
  Reg out{};
  Reg a{};
  Reg b{};
  Reg c{};
  int32_t number = 0;
  int32_t site = 0;
  DType dtype{};
  Operation operation = nullptr;
  Code body{};
  Code other{};
  std::vector<Reg> extra{};
};

/// A place in the script, for reports.
struct Site {
  Span span{};
  std::string text{};  ///< A buffer's name, a culprit's source, or an assertion's message.
  int tenant = 0;      ///< Which buffer of an arena is accessed. 0 outside arenas.
};

/// The memory behind a parameter or an allocation.
struct Storage {
  std::string name;
  ir::Scope scope = ir::Scope::global;
  int parameter = -1;  ///< Its place among the arguments.
  Reg bytes{};         ///< What a parameter's buffer covers, or -1 for a bare pointer.
  Axes copies = 0;     ///< The axes along which the lanes of a kernel have a copy each.
  int cell_bytes = 8;  ///< The smallest access.
  bool is_arena = false;
};

struct Access {
  struct Dimension {
    Reg index;
    Reg extent;
    Reg stride;  ///< In bytes.
  };
  int storage = 0;
  DType dtype{};
  Reg base{};
  std::vector<Dimension> dimensions{};
  /// A store also goes to the copies along these axes. An atomic happens once along them.
  Axes across = 0;
  ir::Intrinsic atomic{};
  bool is_async = false;  ///< A store that lands at a later wait.
};

/// A kernel, or an outermost parallel loop.
struct Region {
  std::vector<int> watched{};   ///< The storages in which it could race.
  std::vector<int> borrowed{};  ///< Storages that the host declares, and that each block has anew.
  int exit = -1;                ///< The label that ends a thread.
  std::string function{};       ///< The name of the function that holds it.
};

/// A place whose executions are counted.
struct Probe {
  Count::Kind kind;
  int site;
  int width;
  int region;
};

struct Bytecode {
  struct Input {
    Reg reg;
    DType dtype;
  };
  std::string name;
  std::vector<Input> inputs;  ///< One for each argument.
  Code prologue;              ///< Computes the sizes of the parameters.
  Code body;
  Reg result;
  DType result_type;

  int registers = 1;
  int labels = 0;
  std::vector<Word> constants;  ///< For the registers -1, -2 and so on.
  std::vector<Site> sites;
  std::vector<Storage> storages;
  std::vector<Access> accesses;
  std::vector<Region> regions;
  bool has_warp_barriers = false;
  ir::Exprs matrix_calls;
  bool has_async_copies = false;
  bool has_probes = false;
  std::vector<Probe> probes;
};

}  // namespace stratir::sim
