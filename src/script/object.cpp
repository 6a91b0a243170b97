#include "script/object.h"

#include <algorithm>

#include "script/limits.h"
#include "support/error.h"

namespace stratir::script {
namespace {

constexpr int max_list_depth = 64;

}  // namespace

Object Object::boolean(bool flag) {
  Object object = integer(flag ? 1 : 0);
  object.kind_ = Kind::boolean;
  return object;
}

Object Object::integer(Integer number) {
  Object object;
  object.kind_ = Kind::integer;
  object.integer_ = number;
  return object;
}

Object Object::real(double number) {
  Object object;
  object.kind_ = Kind::real;
  object.real_ = number;
  return object;
}

bool Object::same_as(const Object& other) const {
  return kind_ == other.kind_ && integer_ == other.integer_ && real_ == other.real_ && expr_.same_as(other.expr_) &&
         box_.get() == other.box_.get();
}

OpenModule::OpenModule(Ref<Tree> syntax, const Node& class_def)
    : tree(std::move(syntax)), name(tree->text(class_def[0])) {
  for (const Node& member : class_def[2].children) {
    if (member.kind == Node::Kind::def) functions[tree->text(Def(member).name)] = &member;
  }
}

Object make_list(Objects items, List::Kind kind) {
  List list{kind, std::move(items), 1, 1};
  for (const Object& item : list.items) {
    const auto* inner = item.as<List>();
    const auto* text = item.as<std::string>();
    list.weight += inner ? inner->weight : text ? 1 + text->size() / sizeof(Object) : 1;
    if (inner) list.depth = std::max(list.depth, inner->depth + 1);
  }
  check_item_count(list.weight);
  if (list.depth > max_list_depth) throw Error(cat("lists are nested too deeply: the limit is ", max_list_depth));
  return Object::of(std::move(list));
}

Object make_tuple(const ir::Exprs& exprs) { return make_list(Objects(exprs.begin(), exprs.end())); }

Object make_text(std::string text) {
  check_item_count(text.size());
  return Object::of(std::move(text));
}

void check_item_count(Integer count) {
  if (count > max_items) throw Error(cat("this value is too large: the limit is ", max_items, " items"));
}

}  // namespace stratir::script
