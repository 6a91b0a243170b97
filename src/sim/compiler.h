#pragma once
#include <deque>
#include <unordered_map>
#include <vector>

#include "ir/function.h"
#include "sim/assembler.h"

namespace stratir::sim {

/// Turns a function into bytecode. `module` holds the functions that it may call, and may be null.
[[nodiscard]] Bytecode compile(const ir::Function& function, const ir::Module* module, bool with_probes = false);

/// The state behind `compile`, shared by the files compile_*.cpp.
class Compiler {
 public:
  Compiler(Bytecode& program, const ir::Module* module) : program_(program), as_(program), module_(module) {}
  void compile_entry(const ir::Function& function);

 private:
  using Regs = std::vector<Reg>;

  struct Pointer {
    int storage = -1;
    Reg offset{};  ///< In bytes.
  };
  struct Binding {
    Regs lanes{};
    Pointer pointer{};
    bool in_kernel = false;
  };
  /// Where the elements of a buffer are.
  struct Layout {
    Pointer start{};
    Regs shape{};
    Regs strides{};  ///< In bytes.
    int tenant = 0;
    ir::Buffer parent{};  ///< What a `match_buffer` views, so that the parent's bounds are checked too.
    Regs corner{};        ///< Where in the parent it starts.
  };
  /// An element whose offset has been computed.
  struct Element {
    int access;
    int site;
    Reg offset;
  };
  /// How a storage is used, which settles its copies and where it is watched once all is compiled.
  struct Usage {
    int declared_in = -1;  ///< A region, or -1 for the host.
    Axes declared_under = 0;
    Axes always_under = virtual_axes;  ///< Virtual axes whose loops hold every access.
    Axes not_indexed_by = 0;           ///< Virtual axes along which some store goes to one place.
    int first_region = -2;
    bool in_several_regions = false;
    bool is_movable = false;  ///< The compiler has yet to place it.
  };
  struct Label {
    int number = -1;
    bool used = false;
  };
  /// One inlined call.
  struct Frame {
    const ir::Function* function = nullptr;
    Frame* caller = nullptr;
    std::unordered_map<ir::Var, Binding> bindings{};
    std::unordered_map<ir::Buffer, Layout> layouts{};
    /// What lets and one-element buffers in a kernel were given, for thread extents that the launch must know.
    std::unordered_map<const void*, ir::Expr> definitions{};
    /// The subexpressions of the present statement, by node and lane, so that shared ones are computed once.
    std::map<std::pair<const void*, int>, Reg> known{};
    std::vector<std::pair<const void*, int>> known_order{};
    Regs result{};
    Label* on_return = nullptr;
    Label* on_break = nullptr;
    Label* on_continue = nullptr;
  };
  /// What surrounds the code that is being compiled.
  struct Context {
    int region = -1;
    bool in_kernel = false;
    Axes under = 0;       ///< The axes whose loops enclose it.
    Axes decided_by = 0;  ///< The axes that went into the conditions around it.
    Axes reduced = 0;     ///< The axes of a reduction across threads that it is a step of.
    int first_storage_of_reduction = 0;
    bool is_index = false;
  };

  // compile_expr.cpp
  Reg scalar(const ir::Expr& expr, int lane = 0);
  Regs all_lanes(const ir::Expr& expr);
  /// Arithmetic on sizes and loop variables is exact here, until legalisation has chosen its types.
  Reg index(const ir::Expr& expr, int lane = 0);
  Reg evaluate(const ir::Expr& expr, int lane);
  /// Evaluates only in the lanes where `condition` is `holds`.
  Reg guarded(Reg condition, bool holds, FunctionRef<Reg()> value);
  Reg lazy(Reg condition, bool holds, const ir::Expr& expr, int lane);
  Reg binary(const ir::Expr& expr, int lane);
  Reg pick_lane(const ir::Shuffle& shuffle, int lane);
  const Binding& binding_of(const ir::Var& var, const Span& span);
  void bind(const ir::Var& var, const ir::Expr& value, Frame& frame);
  void forget_since(size_t count);

  // compile_calls.cpp
  Reg call(const ir::Expr& expr, int lane);
  Reg math(const MathFunction& function, const ir::Call& call, int lane);
  Reg reinterpret(const ir::Expr& value, DType to, int lane);
  Reg shuffle(const ir::Expr& expr, int lane);
  Reg external(const ir::Expr& expr, int lane);
  Regs inline_call(const ir::Expr& expr);
  void function_body(Frame& frame);

  // compile_memory.cpp
  Pointer pointer(const ir::Expr& expr);
  Layout lay_out(const ir::Buffer& buffer);
  Layout layout_of(const ir::Buffer& buffer);
  Reg bytes_of(const Layout& layout, DType dtype);
  int add_storage(Storage storage);
  void allocate(const ir::Buffer& buffer, bool is_arena, bool is_movable);
  void view(const ir::Buffer& buffer);
  void match(const ir::Match& match);
  Pointer address(const Layout& layout, const Regs& indices);
  Element locate(const ir::Buffer& buffer, const Regs& indices, int part, const Span& span);
  Element locate(const ir::Buffer& buffer, const ir::Exprs& indices, int lane, bool whole, const Span& span);
  Element locate(const ir::Expr& address, DType dtype, int lane, const Span& span);
  Element add_access(Access access, int site);
  Reg read(const Element& element, Op op, Reg b = {}, Reg c = {});
  void write(const Element& element, Reg value);
  Reg load(const ir::Expr& expr, int lane);
  Reg atomic(const ir::Expr& expr, ir::Intrinsic intrinsic, int lane);
  void store(const ir::Stmt& stmt);
  /// Emits stores to `storage` so that they take effect once along the axes whose loops are not around them.
  void emit_once(int storage, Code stores);
  [[nodiscard]] Axes repeating_axes(int storage) const;
  void note_write(int storage);
  void settle_storages();

  // matrices.cpp
  Reg matrix(const ir::Expr& expr, int lane);

  // probes.cpp
  void probe(Count::Kind kind, Reg value, int site, int width);
  /// Counts one request, in which each thread moves `width` bytes from `element` on.
  void probe_access(const Element& element, int width, bool is_write);
  /// Counts the request that starts at this lane of a load or a store, if one does.
  void probe_lane(const Element& element, const ir::Exprs& indices, int parts, int lane, bool whole, bool is_write);
  void probe_control(Count::Kind kind, Reg decision, const Span& span);

  // compile_stmt.cpp
  void statement(const ir::Stmt& stmt);
  void dispatch(const ir::Stmt& stmt);
  void scoped(const ir::Stmt& stmt);
  void tick();
  void labelled(Label*& slot, FunctionRef<void()> write);
  void branch(Reg condition, FunctionRef<void()> then_part, const ir::Stmt& else_body = {});
  Reg condition_of(const ir::Expr& expr, const Span& span);
  void loop(const ir::Stmt& stmt);
  void while_loop(const ir::Stmt& stmt);
  void leave(Label* label, const Span& span);
  void return_from(const ir::Stmt& stmt);
  void block(const ir::Stmt& stmt);
  void block_contents(const ir::Block& block);

  // compile_threads.cpp
  void kernel(const ir::Stmt& stmt);
  void thread_loop(const ir::Stmt& stmt);
  int axis_of(const ir::Stmt& stmt) const;
  ir::Expr at_launch(const ir::Expr& extent, const ir::Stmt& loop);
  void allreduce(const ir::Stmt& stmt);
  int add_region();

  Bytecode& program_;
  Assembler as_;
  const ir::Module* module_;
  Frame* frame_ = nullptr;
  Context context_;
  std::vector<Usage> usages_;
  std::deque<ir::Function> expanded_;  ///< Keeps alive the nodes that the frames know by their addresses.
  int tenants_ = 0;
  int calls_ = 0;
  Code extents_;         ///< Of the present kernel.
  Axes sized_axes_ = 0;  ///< The real axes that `extents_` has.
};

}  // namespace stratir::sim
