// Takes whole programs through the compiler with no Python, so that a build with sanitizers sees all of it at work.
#include <dirent.h>
#include <gtest/gtest.h>

#include <random>

#include "autoschedule/autoschedule.h"
#include "driver/build.h"
#include "driver/check.h"
#include "driver/devices.h"
#include "ir/visit.h"
#include "runtime/system/files.h"
#include "script/parse.h"
#include "support/error.h"

namespace stratir {
namespace {

constexpr const char* gpu_kinds[] = {"cuda", "vulkan", "webgpu", "opencl"};

std::vector<ir::Module> operator_programs() {
  const std::string text = runtime::read_file(STRATIR_TESTS_FOLDER "/schedule/scripts/programs.txt").value_or("");
  std::vector<ir::Module> programs;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find("\n\n", start), text.size());
    programs.push_back(driver::module_of(script::parse_function("@T.prim_func\n" + text.substr(start, end - start))));
    start = end + 2;
  }
  return programs;
}

/// Emits code too. Gives the error, or nothing.
std::string checked_build(const ir::Module& program, const char* kind) {
  try {
    const auto built =
        driver::build(program, parse_target(kind), {.device = &driver::find_device("sim"), .verify = true});
    return built->module.data().programs.front().source.empty() ? "no source" : "";
  } catch (const Error& error) {
    return error.what();
  }
}

void expect_same_results(const ir::Module& before, const ir::Module& after) {
  driver::Verifier verifier(before, before.functions[0].key, {});
  verifier.after("the schedule", after.functions[0].function);
}

void apply_any_primitive(schedule::Schedule& schedule, std::minstd_rand& random) {
  std::vector<std::string> names;
  ir::for_each_stmt(schedule.module().functions[0].function.body, [&](const ir::Stmt& stmt) {
    if (stmt.as<ir::Block>() && !stmt.get<ir::Block>().axes.empty()) names.push_back(stmt.get<ir::Block>().name);
  });
  const auto any_block = [&] { return schedule::Argument(names[random() % names.size()].c_str()); };
  const schedule::Argument block = any_block();
  const schedule::Handles loops = schedule.apply("get_loops", {block}),
                          others = schedule.apply("get_loops", {any_block()});
  if (loops.empty() || others.empty()) return;
  const size_t at = random() % loops.size();
  const schedule::Handle &loop = loops[at], &next = loops[(at + 1) % loops.size()],
                         &place = others[random() % others.size()];
  const std::pair<const char*, schedule::Arguments> calls[] = {
      {"split", {loop, schedule::Arguments{{}, static_cast<int>(2 + random() % 4)}}},
      {"fuse", {schedule::Arguments{loop, next}}},
      {"reorder", {schedule::Arguments{next, loop}}},
      {"compute_at", {block, place}},
      {"reverse_compute_at", {block, place}},
      {"compute_inline", {block}},
      {"reverse_compute_inline", {block}},
      {"cache_read", {block, 0, "local"}},
      {"cache_write", {block, 0, "local"}},
      {"rfactor", {loop, 0}},
      {"decompose_reduction", {block, loop}},
      {"blockize", {loop}},
      {"vectorize", {loops.back()}},
      {"parallel", {loop}},
  };
  const auto& [name, arguments] = calls[random() % std::size(calls)];
  schedule.apply(name, arguments);
}

TEST(Pipeline, RandomSchedulesKeepTheResultsThroughEveryPass) {
  std::minstd_rand random(1);
  size_t applied = 0;
  for (const ir::Module& program : operator_programs()) {
    schedule::Schedule schedule(program);
    for (int step = 0; step < 10; ++step) {
      try {
        apply_any_primitive(schedule, random);
        ++applied;
      } catch (const Error& error) {
        ASSERT_EQ(error.kind(), Error::Kind::schedule) << error.what();
      }
    }
    expect_same_results(program, schedule.module());
    EXPECT_EQ(checked_build(schedule.module(), "cpu"), "");
  }
  EXPECT_GT(applied, 60U);
}

TEST(Pipeline, AutomaticSchedulesKeepTheResultsThroughEveryPass) {
  size_t turn = 0;
  for (const ir::Module& program : operator_programs()) {
    for (const char* kind : {"cpu", gpu_kinds[turn % std::size(gpu_kinds)]}) {
      autoschedule::Knobs knobs;
      const ir::Module scheduled = autoschedule::autoschedule(program, parse_target(kind), knobs).module();
      expect_same_results(program, scheduled);
      EXPECT_EQ(checked_build(scheduled, kind), "") << kind;
    }
    ++turn;
  }
  EXPECT_GT(turn, 20U);
}

/// The folder is what tests/fuzz/corpus.py writes.
TEST(Pipeline, TheFuzzersProgramsKeepTheirResultsThroughEveryPass) {
  const char* folder = std::getenv("STRATIR_CORPUS");
  if (!folder) GTEST_SKIP() << "STRATIR_CORPUS is not set";
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder), closedir);
  ASSERT_TRUE(listing);
  int built = 0;
  while (const dirent* entry = readdir(listing.get())) {
    const std::string name = entry->d_name;
    if (name.starts_with('.')) continue;
    const ir::Module program = script::parse_module(runtime::read_file(cat(folder, '/', name)).value_or(""), name);
    const char* kind = name.c_str() + name.rfind('.') + 1;
    const std::string failure = checked_build(program, kind);
    // A target may lack a type that the program has.
    EXPECT_TRUE(failure.empty() || failure.find("webgpu") < failure.find('\n')) << failure;
    built += failure.empty() ? 1 : 0;
  }
  EXPECT_GT(built, 10);
}

}  // namespace
}  // namespace stratir
