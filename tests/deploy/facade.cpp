// The parts of the C++ interface that the example leaves out.
#include <stratir/stratir.h>

#include <cstdio>

int main(int count, char** words) {
  const auto program = stratir::Program::parse(R"(
@T.prim_func
def scale(A: T.Buffer((2, 8), "int32"), B: T.Buffer((2, 8), "int32"), by: T.int32):
    for i, j in T.grid(2, 8):
        with T.block("B"):
            vi, vj = T.axis.remap("SS", [i, j])
            B[vi, vj] = A[vi, vj] * by
)");
  stratir::Schedule schedule(program);
  const stratir::Schedule untouched = schedule;
  const auto loops = schedule.apply("get_loops", {"B"});
  schedule.apply("fuse", {loops});
  schedule.apply("transform_layout", {"B", {"write", 0}, stratir::Operand::index_map("i, j", "j, i")});
  std::printf("%s[%s]\n", schedule.trace().c_str(), untouched.trace().c_str());

  stratir::Module::build(schedule.program()).save(words[count - 1]);
  const auto module = stratir::Module::load(words[count - 1]);
  int a[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8}, b[16] = {};
  module.call("scale", stratir::Array(a, {2, 8}), stratir::Array(b, {8, 2}), 3);
  std::printf("%d %d %d %s\n", b[0], b[1], b[2], stratir_function_name(module.handle(), 0));
  try {
    module(stratir::Array(a, {2, 8}), stratir::Array(b, {8, 2}), 0.5);
  } catch (const std::exception& error) {
    std::puts(error.what());
  }
}
