#pragma once
#include <deque>
#include <unordered_map>
#include <vector>

#include "arith/analyzer.h"
#include "ir/function.h"

/// What each allocation's accesses touch, for placement and shrinking.
namespace stratir::memory {

/// One bit for each `ThreadAxis`.
using AxisSet = unsigned;
[[nodiscard]] constexpr AxisSet axis_bit(ir::ThreadAxis axis) { return 1U << static_cast<unsigned>(axis); }
inline constexpr AxisSet block_axes = axis_bit(ir::ThreadAxis::thread_x) - 1;
inline constexpr AxisSet all_axes = ~0U;

/// A loop, a condition or the lanes of a vector around an access. The root frame is none of these.
struct Frame {
  const Frame* parent = nullptr;
  int depth = 0;
  int order = 0;     ///< Its place among all definitions, in program order.
  AxisSet axes = 0;  ///< Of the thread loops here and further out.
  ir::Stmt loop{};   ///< A `For` or a `While`.
  ir::Expr condition{};
  /// What runs over `range`. All the loops of one thread axis in a kernel have one variable here, counted from zero.
  ir::Var var{};
  ir::Range range{};
  std::vector<ir::Let> bindings{};  ///< The integers that are defined directly in it.
  bool is_left_early = false;
};

struct Use {
  const Frame* frame;
  ir::Exprs indices;  ///< Scalars. One is null where it is not known.
  bool reads;
  bool writes;
  bool is_sure;  ///< It happens whenever its frames are entered.
  Span span;
};

/// Where a buffer lives. The variables that are defined up to `order` stand still there, unless they depend on a thread
/// axis outside `owner_axes`.
struct Home {
  int order;
  AxisSet owner_axes;
};

struct Temporary {
  ir::Stmt allocation;
  const Frame* frame;
  int order;
  std::vector<Use> uses{};  ///< In the order of execution.
  bool escapes = false;     ///< It has views, or its address is passed on.

  [[nodiscard]] const ir::Allocate& allocate() const { return allocation.get<ir::Allocate>(); }
  [[nodiscard]] const ir::Buffer& buffer() const { return allocate().buffer; }
  /// Those below its declaration that are around all its uses, of which there is at least one. Outermost first.
  [[nodiscard]] std::vector<const Frame*> frames_around_uses() const;
  /// What its home would be if it were declared in `place`, after the definition `at`.
  [[nodiscard]] Home home_in(const Frame& place, int at) const;
};

/// On one axis, the accesses stay within `extent` elements from `base` on. A null base stands for the whole axis.
struct Window {
  ir::Expr base{};
  ir::Expr extent{};
};

class Footprints {
 public:
  explicit Footprints(const ir::Function& function);

  /// In program order.
  [[nodiscard]] const std::deque<Temporary>& temporaries() const { return temporaries_; }
  /// The variable that `Frame::var` has for this thread loop's variable.
  [[nodiscard]] const ir::Var& axis_var(const ir::Var& loop_var) const { return axis_vars_.at(loop_var); }

  [[nodiscard]] bool varies(const ir::Var& var, const Home& home) const;
  [[nodiscard]] bool varies(const ir::Expr& expr, const Home& home) const;
  [[nodiscard]] std::vector<Window> windows(const Temporary& temporary, const Home& home);
  /// The analyzer, told what holds in `frame`, until the next call.
  arith::Analyzer& inside(const Frame& frame);

 private:
  friend class UseCollector;
  struct Definition {
    int order;     ///< Zero for the variable of a thread axis.
    AxisSet axes;  ///< Those that its value depends on.
  };
  [[nodiscard]] Window window(const Temporary& temporary, size_t axis, const Home& home);
  [[nodiscard]] Window window_from(const ir::Expr& base, const Temporary& temporary, size_t axis,
                                   const std::vector<arith::Extremes>& extremes);

  arith::Analyzer analyzer_;
  std::deque<Frame> frames_;
  std::deque<Temporary> temporaries_;
  std::unordered_map<ir::Var, Definition> definitions_;
  std::unordered_map<ir::Var, ir::Var> axis_vars_;
  struct Entered {
    Entered(const Frame& entered, arith::Analyzer& analyzer) : frame(&entered), scope(analyzer) {}
    const Frame* frame;
    arith::Analyzer::Scope scope;
  };
  /// Scopes must end in reverse order.
  struct Stack : std::deque<Entered> {
    ~Stack() {
      while (!empty()) pop_back();
    }
  } entered_;
};

[[nodiscard]] const Frame& common_frame(const Frame& a, const Frame& b);
/// The frames below `outer` down to `inner`, outermost first.
[[nodiscard]] std::vector<const Frame*> frames_between(const Frame& outer, const Frame& inner);

}  // namespace stratir::memory
