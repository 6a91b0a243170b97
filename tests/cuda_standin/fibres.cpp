#include "fibres.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <bit>
#include <cstdlib>
#include <deque>
#include <map>
#include <utility>

#include "guarded.h"
#include "matrices.h"
#include "support/numbers.h"
#include "support/text.h"

namespace standin {
namespace {

using stratir::cat;

constexpr size_t stack_bytes = 1 << 20;
constexpr Bits poison = ~Bits{0};

/// Where some code stopped. The compiler's own jumps are used since `swapcontext` makes a system call each time.
using Resume = void* [5];

struct Fibre {
  enum class State { ready, at_barrier, at_exchange, at_active_mask, ended };

  Resume resume{};
  bool has_started = false;
  State state = State::ended;
  Index index{};
  int line = 0;
  unsigned mask = 0;
  unsigned source = 0;
  Bits given = 0;
  Bits received = 0;
};
using State = Fibre::State;

struct Launch {
  const Kernel* kernel = nullptr;
  void** arguments = nullptr;
  size_t threads = 0;
  std::map<int, GuardedMemory> shared;  ///< By line, with the dynamic memory at 0.
  std::optional<Failure> failure;
};

Services services;
Launch launch;
std::deque<Fibre> fibres;
size_t running = 0;
Resume scheduler;

[[gnu::noinline, noreturn]] void jump(Resume to) { __builtin_longjmp(to, 1); }

void start_running();

/// Goes on at `to`, or with a new fibre if that is null.
void save_and_jump(Resume from, Resume to) {
  if (__builtin_setjmp(from) != 0) return;
  if (to) jump(to);
  start_running();
  std::abort();
}

/// Called through a pointer, or the compiler would keep values in registers that it sees no use of in there.
void (*const volatile pass)(Resume, Resume) = save_and_jump;

Fibre& wait_as(State state) {
  Fibre& self = fibres[running];
  self.state = state;
  pass(self.resume, scheduler);
  return self;
}

void run_kernels_forever() {
  for (;;) {
    launch.kernel->run(launch.arguments);
    wait_as(State::ended);
  }
}

[[gnu::noinline]] void start_running() {
  static std::map<size_t, void*> stacks;
  void*& stack = stacks[running];
  if (!stack)
    stack = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (stack == MAP_FAILED) std::abort();
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stack, 0, stack_bytes};
  context.uc_link = nullptr;
  makecontext(&context, run_kernels_forever, 0);
  setcontext(&context);
}

void resume(size_t number) {
  running = number;
  Fibre& fibre = fibres[number];
  services.thread_index = fibre.index;
  pass(scheduler, std::exchange(fibre.has_started, true) ? fibre.resume : nullptr);
}

void fail(Fault fault, const char* what, int line) {
  launch.failure = {fault, cat(what, " in thread ", running, line > 0 ? cat(" at line ", line) : "")};
  wait_as(State::ended);
}

void synchronize(int line) {
  fibres[running].line = line;
  wait_as(State::at_barrier);
}

Bits exchange(unsigned mask, Bits value, unsigned source) {
  if ((mask >> running % 32 & 1) == 0) fail(Fault::other, "a lane is not in its own mask", 0);
  Fibre& self = fibres[running];
  self.mask = mask;
  self.given = value;
  self.source = source;
  return wait_as(State::at_exchange).received;
}

unsigned active_mask(int line) {
  fibres[running].line = line;
  return static_cast<unsigned>(wait_as(State::at_active_mask).received);
}

void* shared_array(int line, Bits bytes, Bits alignment) {
  return launch.shared.try_emplace(line, bytes, std::bit_floor(alignment)).first->second.data();
}

/// The lanes of the warp that starts at `first` for which the test holds.
template <class Test>
unsigned lanes_where(size_t first, Test test) {
  unsigned lanes = 0;
  for (size_t lane = 0; lane < 32 && first + lane < launch.threads; ++lane) {
    if (test(fibres[first + lane])) lanes |= 1U << lane;
  }
  return lanes;
}

/// Lets the lanes go on that wait as fibre `number` does, if all of them are there.
bool release_lanes(size_t number) {
  const Fibre model = fibres[number];
  const size_t first = number / 32 * 32;
  const bool exchanges = model.state == State::at_exchange;
  const unsigned there = lanes_where(first, [&](const Fibre& other) {
    return other.state == model.state && (exchanges ? other.mask == model.mask : other.line == model.line);
  });
  const unsigned alive = lanes_where(first, [](const Fibre& other) { return other.state != State::ended; });
  if (exchanges && (model.mask & alive & ~there) != 0) return false;
  for (size_t lane = 0; lane < 32; ++lane) {
    if ((there >> lane & 1) == 0) continue;
    Fibre& fibre = fibres[first + lane];
    const bool has_source = fibre.source < 32 && (there >> fibre.source & 1) != 0;
    fibre.received = !exchanges ? there : has_source ? fibres[first + fibre.source].given : poison;
    fibre.state = State::ready;
  }
  return true;
}

/// Whether any thread can go on.
bool release() {
  for (const State state : {State::at_exchange, State::at_active_mask}) {
    bool any = false;
    for (size_t i = 0; i < launch.threads; ++i) any |= fibres[i].state == state && release_lanes(i);
    if (any) return true;
  }
  const Fibre* first = nullptr;
  for (size_t i = 0; i < launch.threads; ++i) {
    Fibre& fibre = fibres[i];
    if (fibre.state == State::ended) continue;
    if (!first) first = &fibre;
    if (fibre.state == State::at_exchange) {
      launch.failure = {Fault::other, cat("thread ", i, " waits for ever for a lane of its mask")};
    } else if (fibre.line != first->line) {
      launch.failure = {Fault::other, cat("threads wait at the barriers of lines ", first->line, " and ", fibre.line)};
    }
    if (launch.failure) return false;
    fibre.state = State::ready;
  }
  return first != nullptr;
}

void run_block(size_t dynamic_shared_bytes, bool backwards) {
  launch.shared.clear();
  shared_array(0, dynamic_shared_bytes, 16);
  for (size_t i = 0; i < launch.threads; ++i) fibres[i].state = State::ready;
  do {
    for (size_t step = 0; step < launch.threads && !launch.failure; ++step) {
      const size_t i = backwards ? launch.threads - 1 - step : step;
      if (fibres[i].state == State::ready) resume(i);
    }
    backwards = !backwards;
  } while (!launch.failure && release());
  for (auto& [line, memory] : launch.shared) {
    if (!memory.margins_are_intact()) launch.failure = {Fault::illegal_address, "a store outside shared memory"};
  }
}

Index index_of(size_t number, Index size) {
  return {static_cast<unsigned>(number % size.x), static_cast<unsigned>(number / size.x % size.y),
          static_cast<unsigned>(number / size.x / size.y)};
}

}  // namespace

std::optional<Failure> run_grid(const Kernel& kernel, Index grid, Index block, size_t dynamic_shared_bytes,
                                void** arguments) {
  services = {
      .block_size = block,
      .grid_size = grid,
      .synchronize = synchronize,
      .exchange = exchange,
      .active_mask = active_mask,
      .shared_array = shared_array,
      .dynamic_shared = [] { return shared_array(0, 0, 16); },
      .fail = fail,
      .run_matrix_instruction = run_matrix_instruction,
      .narrow = [](double x, bool bfloat) { return bfloat ? stratir::bfloat16_bits(x) : stratir::float16_bits(x); },
      .widen = [](unsigned short x,
                  bool bfloat) { return bfloat ? stratir::bfloat16_value(x) : stratir::float16_value(x); },
  };
  *kernel.services = &services;
  launch = {&kernel, arguments, size_t{block.x} * block.y * block.z};
  if (fibres.size() < launch.threads) fibres.resize(launch.threads);
  for (size_t i = 0; i < launch.threads; ++i) fibres[i].index = index_of(i, block);
  for (size_t number = size_t{grid.x} * grid.y * grid.z; number-- > 0 && !launch.failure;) {
    services.block_index = index_of(number, grid);
    run_block(dynamic_shared_bytes, number % 2 == 1);
  }
  // After a failure the fibres stand in the middle of this kernel.
  if (launch.failure) fibres.clear();
  return launch.failure;
}

}  // namespace standin
