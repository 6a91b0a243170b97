#pragma once
#include <type_traits>
#include <utility>

namespace stratir {

template <class Signature>
class FunctionRef;

/// A callback parameter that does not own its target. It is lighter to compile and to call than std::function.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  FunctionRef() = default;

  template <class F>
    requires(!std::is_same_v<F, FunctionRef> && std::is_invocable_r_v<Result, const F&, Args...>)
  FunctionRef(const F& callable)
      : target_(&callable), call_([](const void* target, Args... args) -> Result {
          return (*static_cast<const F*>(target))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(target_, std::forward<Args>(args)...); }
  explicit operator bool() const { return call_ != nullptr; }

 private:
  const void* target_ = nullptr;
  Result (*call_)(const void*, Args...) = nullptr;
};

}  // namespace stratir
