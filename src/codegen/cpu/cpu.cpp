#include <algorithm>
#include <unordered_set>

#include "codegen/cpu/captures.h"
#include "codegen/cpu/expressions.h"
#include "codegen/cpu/optimize.h"
#include "codegen/cpu/work_estimate.h"
#include "ir/build.h"
#include "ir/visit.h"
#include "support/error.h"
#include "target/target.h"

namespace stratir::codegen {

using namespace ir;

namespace {

/// Larger temporaries come from the workspace, since a caller's thread may have a small stack.
constexpr int64_t max_stack_array_bytes = 32 << 10;
constexpr int64_t max_stack_bytes = 128 << 10;

bool is_parallel(const For& loop) { return loop.loop_kind == LoopKind::parallel; }

/// gcc heeds `restrict` on parameters alone. So the kernel, and each parallel loop, is a function that takes its
/// buffers one by one, behind a small one with the signature that the runtime calls (runtime/kernel_abi.h).
class CpuPrinter final : public CpuExpressionPrinter {
 public:
  CpuPrinter(const Function& kernel, std::string entry) : CpuExpressionPrinter(kernel), entry_(std::move(entry)) {}

  PrintedKernel run() {
    for_each_stmt(kernel_.body, [&](const Stmt& stmt) {
      if (!stmt.as<For>() || !is_parallel(stmt.get<For>())) return;
      for (const Capture& capture : find_captures(stmt)) captured_.insert(capture.var);
    });
    std::string parameters = cat("const ", helpers().host(), "* sr, void* sr_result");
    std::string slots = "host, result";
    for (size_t at = 0; at < kernel_.params.size(); ++at) {
      const Param& param = kernel_.params[at];
      const std::string held =
          param.buffer ? pointer_type(param.buffer, element_type(param.buffer)) : type(param.var.dtype());
      append(parameters, ", ", held, param.buffer && kernel_.noalias() ? " restrict " : " ",
             param.buffer ? define(param.buffer) : define(param.var));
      append(slots, ", *(", held, " const*)&arguments[", at, ']');
    }
    print_function(cat("sr_", entry_), parameters, kernel_.body);
    line("");
    open(cat("int ", entry_, "(const unsigned long* arguments, void* result, const sr_host* host)"));
    line("return sr_", entry_, '(', slots, ");");
    close();
    return finish();
  }

 private:
  void print_function(const std::string& name, const std::string& parameters, const Stmt& body) {
    const int64_t outer_bytes = std::exchange(stack_bytes_, 0);
    open(cat("static __attribute__((noinline)) int ", name, '(', parameters, ')'));
    print(body);
    line("return 0;");
    close();
    stack_bytes_ = outer_bytes;
  }

  [[nodiscard]] bool is_scalar(const Buffer& buffer) const override {
    return Printer::is_scalar(buffer) && !captured_.contains(buffer->data);
  }

  void print_allocate(const Buffer& buffer) override {
    if (is_scalar(buffer)) return Printer::print_allocate(buffer);
    const std::string element = element_type(buffer);
    const int64_t count = as_integer(buffer->shape[0]).value_or(INT64_MAX);
    const int64_t bytes = std::clamp<int64_t>(count, 1, max_stack_bytes) * buffer->dtype.bytes();
    if (bytes <= max_stack_array_bytes && stack_bytes_ + bytes <= max_stack_bytes) {
      stack_bytes_ += bytes;
      const char* alignment = bytes >= 64 ? " __attribute__((aligned(64)))" : "";
      return line(element, ' ', define(buffer), '[', bytes / buffer->dtype.bytes(), ']', alignment, ';');
    }
    const Code size = print(max(buffer->shape[0], 0));
    const std::string& name = define(buffer);
    line(element, "* const ", name, " = ", helpers().allocate(), "(sr, ", size, ", ", buffer->dtype.bytes(), ");");
    line("sr_workspace ", claim(name + "_memory"), " __attribute__((cleanup(sr_release))) = {sr, ", name, "};");
    line("if (!", name, ") return -1;");
  }

  void print_loop(const For& loop) override {
    if (is_parallel(loop) && !is_in_task_) return print_parallel(loop);
    const std::optional<int64_t> trips = as_integer(loop.extent);
    if (loop.loop_kind == LoopKind::unrolled && trips && *trips > 1 && !loop.min.reads_memory()) {
      line("#pragma GCC unroll ", std::min<int64_t>(*trips, 1024));
    } else if (loop.annotations.find(stays_rolled_key)) {
      line("#pragma GCC unroll 1");
    }
    Printer::print_loop(loop);
  }

  struct Field {
    std::string type;
    std::string name;
    bool is_alone;
  };

  std::vector<Field> closure_fields(const Stmt& task) {
    std::vector<Capture> captures = find_captures(task);
    std::stable_partition(captures.begin(), captures.end(),
                          [](const Capture& capture) { return static_cast<bool>(capture.buffer); });
    std::unordered_map<Var, int> names_for;
    std::unordered_set<std::string> names;
    const auto name = [&](const Capture& capture) {
      return capture.buffer ? name_of(capture.buffer) : name_of(capture.var);
    };
    std::erase_if(captures, [&](const Capture& capture) { return !names.insert(name(capture)).second; });
    for (const Capture& capture : captures) ++names_for[capture.var];

    std::vector<Field> fields;
    for (const Capture& capture : captures) {
      const MemoryUse::Facts facts = memory_.of(capture.var);
      const bool owns = facts.origin == MemoryUse::Origin::allocation ||
                        (facts.origin == MemoryUse::Origin::tensor && kernel_.noalias());
      fields.push_back(
          {capture.buffer ? pointer_type(capture.buffer, element_type(capture.buffer)) : type(capture.var.dtype()),
           name(capture), owns && !facts.escapes && names_for[capture.var] == 1});
    }
    return fields;
  }

  void print_parallel(const For& loop) {
    const Var begin("begin", dtypes::i64);
    const Var end("end", dtypes::i64);
    const DType counter = loop.var.dtype();
    const Stmt range(For{loop.var, loop.min + cast(counter, begin), cast(counter, end - begin), loop.body});
    const std::vector<Field> fields = closure_fields(Stmt(For{loop.var, loop.min, loop.min, loop.body}));
    const std::string task = cat("sr_", entry_, "_loop", ++tasks_);
    std::string members;
    std::string parameters;
    std::string unpacked;
    std::vector<std::string> packed;
    for (const Field& field : fields) {
      append(members, ' ', field.type, ' ', field.name, ';');
      append(parameters, ", ", field.type, field.is_alone ? " restrict " : " ", field.name);
      append(unpacked, ", closure->", field.name);
      packed.push_back(cat('(', field.type, ')', field.name));
    }

    open("");
    hoist([&] {
      const std::string bounds = cat("long ", define(begin));
      is_in_task_ = true;
      print_function(task, cat("const sr_host* sr, ", bounds, ", long ", define(end), parameters), range);
      is_in_task_ = false;
      line("struct ", task, "_closure {", members, " };");
      open(cat("static int ", task, "_task(long begin, long end, void* data, const sr_host* host)"));
      line("const struct ", task, "_closure* closure = data;");
      line("return ", task, "(host, begin, end", unpacked, ");");
      close();
    });
    line("struct ", task, "_closure sr_closure = {", join(packed), "};");
    const std::string trips = cat(print_operand(loop.extent));
    const Expr is_small = is_too_small_for_threads(loop);
    const std::string here =
        is_small ? cat(print(is_small), " ? ", task, "_task(0, ", trips, ", &sr_closure, sr) : ") : "";
    line("const int sr_status = ", here, "sr->parallel_for(", trips, ", ", task, "_task, &sr_closure);");
    line("if (sr_status) return sr_status;");
    close();
  }

  void print_return(const Stmt& stmt) override {
    if (is_in_task_) {
      throw Error(stmt.span(), "a parallel loop cannot return from the function").help("make the loop a serial one");
    }
    const Expr& value = stmt.get<Return>().value;
    if (value && !kernel_.return_type.is_void()) line("*(", type(value.dtype()), "*)sr_result = ", print(value), ';');
    line("return 0;");
  }

  void print_barrier(const Barrier& /*barrier*/) override {}
  void print_failure(int number) override { line("return ", number, ';'); }

  std::string entry_;
  std::unordered_set<Var> captured_;
  int64_t stack_bytes_ = 0;
  int tasks_ = 0;
  bool is_in_task_ = false;
};

PrintedKernel print_cpu(const Function& kernel, const std::string& entry, const Target& /*target*/) {
  return CpuPrinter(kernel, entry).run();
}

Function optimize(const Function& kernel, const Target& target) {
  const Function vectorized = transpose_in_registers(vectorize_plain_loops(kernel, target), target);
  return narrow_lane_tests(
      prefetch_rows(prefetch_panels(mark_short_loops(hold_accumulators(vectorized), target), target), target));
}

std::vector<std::string> machine_options(const Target& target) {
#if defined(__x86_64__)
  // A compiler may be older than the CPU that the user names, so it is given that CPU's level.
  const char* level = target.vector_bytes == 64    ? "x86-64-v4"
                      : target.vector_bytes == 32  ? "x86-64-v3"
                      : target.arch == "x86-64-v2" ? "x86-64-v2"
                                                   : "x86-64";
  // Tuned for AMD's processors, gcc loads a vector again for each use, and takes fused multiply-adds apart.
  return {cat("-march=", target.arch.empty() ? "native" : level), "-mtune=skylake-avx512",
          cat("-mprefer-vector-width=", target.vector_bytes * 8)};
#else
  return {cat("-mcpu=", target.arch.empty() ? "native" : target.arch)};
#endif
}

std::vector<std::string> compiler_options(const Target& target) {
  std::vector<std::string> options = machine_options(target);
  options.insert(options.end(), {"-O2", "-fpeel-loops", "-std=gnu11", "-ffp-contract=fast", "-fwrapv",
                                 "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing",
                                 "-fno-stack-protector", "-fPIC", "-shared", "-nostdlib", "-pipe", "-w"});
  return options;
}

}  // namespace

Emitter cpu_emitter() {
  const Abilities abilities{.vectors = Abilities::Vectors::registers,
                            .signed_overflow_wraps = true,
                            .min_and_max_pass_nan = true,
                            .has_scaling = true,
                            .has_call = CpuExpressionPrinter::has_call};
  return {abilities, CpuExpressionPrinter::is_reserved, print_cpu, compiler_options, optimize};
}

}  // namespace stratir::codegen
