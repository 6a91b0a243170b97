#pragma once
#include <deque>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "ir/function.h"
#include "support/function_ref.h"

namespace stratir::script {

/// Collects the statements of one function, in the order in which a script says them.
///
/// A loop, a block or an attribute is opened, takes all that is emitted after it, and is closed with the scope around
/// it.
class FunctionBuilder {
 public:
  /// A block with what its script has said so far.
  struct OpenBlock {
    ir::Block block;
    bool has_reads = false;
    bool has_writes = false;
  };

  explicit FunctionBuilder(ir::Function header);

  [[nodiscard]] ir::Function& function() { return function_; }
  /// Adds the implicit root block.
  [[nodiscard]] ir::Function finish();

  void emit(ir::Stmt stmt);
  /// Runs `fill`, and then closes what it has opened.
  void scope(FunctionRef<void()> fill);
  /// As `scope`, but gives the statements back: the body of a branch or of a `while` loop.
  [[nodiscard]] ir::Stmt collect(FunctionRef<void()> fill);
  void open_loop(ir::For loop, const Span& span);
  void open_attribute(ir::Attribute attribute, const Span& span);
  void open_reducer(ir::Reducer reducer, const Span& span);
  void open_block(std::string name, const Span& span);
  void open_init(const Span& span);
  /// Grows with each statement that is emitted or opened.
  [[nodiscard]] size_t progress() const { return progress_; }

  [[nodiscard]] bool in_block() const;
  /// The block whose header is being written. `what` names the call that needs it, for the error.
  [[nodiscard]] OpenBlock& block(std::string_view what);
  /// The values of a loop's variable, or of an axis, that is open.
  [[nodiscard]] std::optional<ir::Range> range_of(const ir::Var& var) const;
  [[nodiscard]] const ir::Reducer* reducer() const;

  void add_parameter(ir::Param param);
  /// Gives a handle parameter its shape.
  void match_parameter(const ir::Var& handle, const ir::Buffer& buffer);
  /// The 2022 form: callers pass `shaped`, and the body sees the flat parameter.
  void reshape_parameter(const ir::Buffer& flat, const ir::Buffer& shaped, const Span& span);
  void add_match(ir::Match match);
  void add_block_buffer(const ir::Buffer& buffer);
  void allocate(const ir::Buffer& buffer, Dict annotations, const Span& span);
  /// A pointer from `T.allocate`, which takes its shape from the view that follows it.
  void allocate_pointer(const ir::Buffer& buffer, Dict annotations, const Span& span);
  void declare_view(const ir::Buffer& buffer, const Span& span);
  /// As `declare_view`, but waits if the pointer is only declared so far.
  void declare_view_when_bound(const ir::Buffer& buffer, const Span& span);
  [[nodiscard]] ir::Buffer buffer_of(const ir::Var& data) const;

  /// A variable that something later in the script is to define.
  void announce(const ir::Var& var);
  void bind(const ir::Var& var, const ir::Expr& value, const Span& span);
  void announce_thread(const ir::Var& var, ir::ThreadAxis axis) { threads_[var] = axis; }
  [[nodiscard]] bool is_thread(const ir::Var& var) const { return threads_.contains(var); }
  void launch_thread(const ir::Var& var, const ir::Expr& extent, const Span& span);

 private:
  struct Frame {
    enum class Kind : uint8_t { attribute, reducer, branch, loop, init, block };
    Kind kind;
    Span span{};
    ir::Stmts items{};
    ir::For loop{};
    ir::Attribute attribute{};
    ir::Reducer reducer{};
    OpenBlock open{};
  };

  Frame& push(Frame::Kind kind, const Span& span);
  void close_to(size_t depth);
  ir::Stmt closed(Frame& frame);
  ir::Stmt closed_block(OpenBlock& open, const Span& span);
  ir::Stmt with_root(const ir::Stmt& body);
  ir::Expr returned(const ir::Expr& value);
  void remember(const ir::Buffer& buffer);
  void define(const ir::Var& var);

  ir::Function function_;
  std::deque<Frame> frames_;
  size_t progress_ = 0;
  std::vector<ir::Buffer> root_buffers_;
  /// The outermost block that was closed last, as it would be without inferred regions.
  ir::Stmt as_root_;
  bool has_blocks_ = false;
  std::unordered_map<ir::Var, size_t> parameters_;
  std::unordered_map<ir::Var, ir::Expr> matched_handles_;
  std::unordered_map<ir::Var, ir::Buffer> buffers_;
  std::unordered_map<ir::Var, ir::Stmts> waiting_views_;
  std::unordered_map<ir::Var, ir::ThreadAxis> threads_;
  std::unordered_set<ir::Var> defined_;
  bool defines_twice_ = false;
  bool infers_return_type_ = false;
  ir::Stmt bare_pointer_;
};

}  // namespace stratir::script
