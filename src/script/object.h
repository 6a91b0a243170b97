#pragma once
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/stmt.h"
#include "script/syntax/tree.h"

/// The values that exist while a script is read.
namespace stratir::script {

/// Python's integers, as far as scripts need them: all of int64 and of uint64.
using Integer = __int128;

/// None, a Python number, an expression, or one of the structs below, a `std::string`, or a piece of IR.
class Object {
 public:
  enum class Kind : uint8_t { none, boolean, integer, real, expr, boxed };

  Object() = default;
  /// A null expression gives None.
  Object(ir::Expr expr) : kind_(expr ? Kind::expr : Kind::none), expr_(std::move(expr)) {}
  Object(const ir::Var& var) : Object(ir::Expr(var)) {}
  [[nodiscard]] static Object boolean(bool flag);
  [[nodiscard]] static Object integer(Integer number);
  [[nodiscard]] static Object real(double number);
  template <class T>
  [[nodiscard]] static Object of(T value) {
    Object object;
    object.kind_ = Kind::boxed;
    object.box_ = Ref<Box>(new BoxOf<T>(std::move(value)));
    return object;
  }

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is_none() const { return kind_ == Kind::none; }
  /// A bool counts as an integer, and that as a number.
  [[nodiscard]] bool is_integer() const { return kind_ == Kind::boolean || kind_ == Kind::integer; }
  [[nodiscard]] bool is_number() const { return is_integer() || kind_ == Kind::real; }
  [[nodiscard]] Integer integer() const { return integer_; }
  [[nodiscard]] double real() const { return is_integer() ? static_cast<double>(integer_) : real_; }
  /// Null for any other kind.
  [[nodiscard]] const ir::Expr& expr() const { return expr_; }
  template <class T>
  [[nodiscard]] const T* as() const {
    return box_ && box_->type == &type_tag<T> ? &static_cast<const BoxOf<T>&>(*box_).value : nullptr;
  }
  [[nodiscard]] bool same_as(const Object& other) const;

  /// Set by `T.meta_var`: an assignment only gives this a name.
  bool is_meta = false;

 private:
  template <class T>
  static constexpr char type_tag = 0;
  struct Box : RefCounted {
    const void* type = nullptr;
  };
  template <class T>
  struct BoxOf final : Box {
    explicit BoxOf(T given) : value(std::move(given)) { type = &type_tag<T>; }
    T value;
  };

  Kind kind_ = Kind::none;
  double real_ = 0;
  Integer integer_ = 0;
  ir::Expr expr_;
  Ref<Box> box_;
};

using Objects = std::vector<Object>;

struct Arguments {
  Objects positional{};
  std::vector<std::pair<std::string, Object>> named{};
};

/// What `x = e` and `T.alloc_buffer` mean.
enum class Dialect : uint8_t {
  python,  ///< Outside functions and macros: an assignment gives a name.
  tir,     ///< Up to TVM 0.19.
  tirx,
};

/// Made by `make_list`, which holds it to the limits.
struct List {
  enum class Kind : uint8_t { tuple, list, dict, slice };  ///< The items of a dict are pairs.
  Kind kind;
  Objects items;
  size_t weight;  ///< All that it holds, at any depth.
  int depth;
};

[[nodiscard]] Object make_list(Objects items, List::Kind kind = List::Kind::tuple);
[[nodiscard]] Object make_tuple(const ir::Exprs& exprs);
[[nodiscard]] Object make_text(std::string text);
void check_item_count(Integer count);

/// What `T.allocate` gives. It is a buffer as in 2022, and a pointer as in 0.19.
struct Allocation {
  ir::Buffer buffer;
};

/// `A[i, 0:4]`, which is a region or a vector by its use.
struct Selection {
  struct Axis {
    ir::Expr start;
    ir::Expr extent{};  ///< Null for a single index.
    ir::Expr step{};    ///< Null for 1.
  };
  ir::Buffer buffer;
  std::vector<Axis> axes;
};

/// `T.float32`, `T.handle`, `T.let[T.int32]` or `T.float32[4]`.
struct Type {
  DType dtype;
  bool is_let = false;
  std::optional<ir::Exprs> shape{};
};

/// What a `for` statement runs over.
struct Loops {
  struct Loop {
    ir::Expr min;
    ir::Expr extent;  ///< The number of trips.
    ir::Expr step{};  ///< Null for 1.
    ir::LoopKind kind = ir::LoopKind::serial;
    ir::ThreadAxis axis{};
    Dict annotations{};
  };
  std::vector<Loop> loops;
  bool is_grid = false;
};

struct Builtin;

/// A builtin, with the dialect of the `T` that it was taken from. A method also has the object that it belongs to.
struct Native {
  const Builtin* builtin;
  Dialect dialect;
  Object self{};
};

/// `T`, `I`, `T.axis`, or a package on the way to them such as `tvm.script`.
struct Package {
  std::string path;
  Dialect dialect = Dialect::tirx;
  bool is_instruction = false;  ///< Under `T.ptx` and the like: a call of it is only kept.
};

/// `T.prim_func`, `T.macro` or `I.ir_module`, with its options.
struct Decorator {
  enum class Kind : uint8_t { function, macro, module };
  Kind kind;
  Dialect dialect;
  bool is_private = false;
  bool checked = true;
  bool hygienic = true;
};

/// The name of a module's class, while its functions are read.
struct OpenModule {
  OpenModule(Ref<Tree> syntax, const Node& class_def);

  Ref<Tree> tree;
  std::string_view name;
  std::map<std::string_view, const Node*> functions;
};

/// A function of a module, to be called.
struct Sibling {
  std::string name;
  DType result;
};

/// A name that an import gave, and that cannot be had without Python.
struct Unavailable {
  std::string name;
};

}  // namespace stratir::script
