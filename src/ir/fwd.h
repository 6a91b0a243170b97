#pragma once

namespace stratir {
struct Target;
namespace ir {
class Expr;
class Var;
class Stmt;
class Buffer;
struct Range;
struct Region;
struct Function;
struct Module;
}  // namespace ir
}  // namespace stratir
