// Parses a matmul, schedules it by hand and automatically, builds it and calls it, with no Python.
#include <stratir/stratir.h>

#include <cstdio>
#include <exception>

namespace {

constexpr const char* script = R"(
@T.prim_func
def matmul(A: T.Buffer((64, 48), "float32"), B: T.Buffer((48, 32), "float32"), C: T.Buffer((64, 32), "float32")):
    for i, j, k in T.grid(64, 32, 48):
        with T.block("C"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                C[vi, vj] = 0.0
            C[vi, vj] += A[vi, vk] * B[vk, vj]
)";

stratir::Schedule schedule_by_hand(const stratir::Program& program) {
  stratir::Schedule schedule(program);
  const auto loops = schedule.apply("get_loops", {"C"});
  const auto columns = schedule.apply("split", {loops[1], {std::nullopt, 16}});
  schedule.apply("reorder", {loops[2], columns[1]});
  schedule.apply("vectorize", {columns[1]});
  schedule.apply("parallel", {loops[0]});
  return schedule;
}

bool multiplies_rightly(const stratir::Module& module) {
  constexpr int m = 64, n = 32, k = 48;
  std::vector<float> a(m * k), b(k * n), c(m * n), expected(m * n);
  for (int i = 0; i < m * k; ++i) a[i] = static_cast<float>(i % 7);
  for (int i = 0; i < k * n; ++i) b[i] = static_cast<float>(i % 5);
  for (int i = 0; i < m * n; ++i) {
    for (int step = 0; step < k; ++step) expected[i] += a[i / n * k + step] * b[step * n + i % n];
  }
  module(stratir::Array(a.data(), {m, k}), stratir::Array(b.data(), {k, n}), stratir::Array(c.data(), {m, n}));
  return c == expected;
}

}  // namespace

int main(int count, char** words) {
  const char* target = count > 1 ? words[1] : "cpu";
  try {
    const auto program = stratir::Program::parse(script, "matmul.py");
    const stratir::Schedule by_hand = schedule_by_hand(program);
    std::printf("%s", by_hand.trace().c_str());
    const bool first = multiplies_rightly(stratir::Module::build(by_hand.program(), "cpu"));
    std::printf("by hand, on cpu: %s\n", first ? "right" : "wrong");

    const auto automatic = stratir::Schedule::automatic(program, target);
    const bool second = multiplies_rightly(stratir::Module::build(automatic.program(), target));
    std::printf("automatically, on %s: %s\n", target, second ? "right" : "wrong");
    return first && second ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
