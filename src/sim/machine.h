#pragma once
#include <chrono>
#include <deque>
#include <set>

#include "sim/bytecode.h"
#include "sim/copies.h"
#include "sim/counter.h"
#include "sim/lanes.h"
#include "sim/shadow.h"
#include "sim/simulator.h"

namespace stratir::sim {

/// One run of some bytecode. The files machine*.cpp share it.
class Machine {
 public:
  Machine(const Bytecode& program, const Options& options);
  [[nodiscard]] Outcome run(std::span<const Argument> arguments);

 private:
  /// Why a value is unspecified: a place in `origins_`. 0 is for a good value.
  using Taint = uint32_t;
  /// The offset of an access that is out of bounds.
  static constexpr Word nowhere = ~Word{0};
  /// Thrown once there are enough findings.
  struct Enough {};

  /// A register of either kind, by lane.
  template <class T>
  struct View {
    T* data;
    size_t step;
    T& operator[](size_t lane) const { return data[lane * step]; }
  };

  /// Bytes with their history. Arguments that overlap have one.
  struct Memory {
    char* data = nullptr;
    Pages owned;
    Shadow shadow;
    Pages taints;  ///< For each cell, once an unspecified value was stored.
    size_t cells = 0;
    int cell_shift = 0;
    bool is_watched = false;
    bool has_taints = false;
  };
  /// A storage as it is now.
  struct Place {
    Memory* memory = nullptr;
    int64_t origin = 0;
    int64_t bytes = 0;
    int64_t copy_stride = 0;
    const uint32_t* copy_of = nullptr;  ///< For each lane. Null where there is one copy.
    Stamp fresh_since = 0;              ///< Older writes do not count as its contents. 0 for an argument.
    bool per_block = false;

    [[nodiscard]] int64_t start(uint32_t lane) const { return origin + (copy_of ? copy_of[lane] * copy_stride : 0); }
  };
  /// One load, store or atomic, about to be done for each lane.
  struct Transfer {
    const Instruction& instruction;
    const Access& access;
    const Place& place;
    Memory& memory;
    Order order;
    Stamp stamp;
    int bytes;
    int tenant;
  };
  /// Enough to word a finding later.
  struct Event {
    Finding::Kind kind{};
    int site = 0;
    Actor actor{};
    std::string who{};
    std::vector<int64_t> index{};
    std::string detail{};
    std::string help{};
  };

  // machine.cpp
  void execute(const Code& code, Lanes& active);
  void compute(const Instruction& instruction, const Lanes& active);
  void spread_taints(const Instruction& instruction, const Lanes& active);
  void splat(const Instruction& instruction, const Lanes& active);
  void move(Reg to, uint32_t to_lane, Reg from, uint32_t from_lane);
  void assign(const Instruction& instruction, const Lanes& active);
  void spoil(const Instruction& instruction, const Lanes& active);
  void require(Reg value, int site, const Lanes& active);
  void assertion(const Instruction& instruction, const Lanes& active);
  void branch(const Instruction& instruction, Lanes& active);
  void loop(const Instruction& instruction, Lanes& active);
  void while_loop(const Instruction& instruction, Lanes& active);
  void count_work(size_t amount);

  // machine_threads.cpp
  void begin_region(const Region& region);
  void begin_block();
  void end_region(const Region& region);
  void parallel(const Instruction& instruction, Lanes& active);
  void launch(const Instruction& instruction, Lanes& active);
  void set_geometry(Geometry geometry);
  void coordinate(const Instruction& instruction, const Lanes& active);
  [[nodiscard]] bool is_first_block_along(Axes axes) const;
  void once(const Instruction& instruction, Lanes& active);
  void in_turn(const Instruction& instruction, Lanes& active);
  void synchronize(bool global_too);
  void barrier(const Instruction& instruction, const Lanes& active);
  [[nodiscard]] std::vector<bool> membership(const Lanes& lanes) const;
  [[nodiscard]] Word warp_mask(uint32_t lane, const std::vector<bool>& members) const;
  void shuffle(const Instruction& instruction, const Lanes& active);
  void active_mask(const Instruction& instruction, const Lanes& active);
  void reduce(const Instruction& instruction, const Lanes& active);

  // machine_memory.cpp
  void bind_arguments(std::span<const Argument> arguments);
  void check_results();
  void allocate(const Instruction& instruction, const Lanes& active);
  void renew(int storage);
  /// One pass for a flat buffer. False if the access is of another form, or may be out of bounds.
  [[nodiscard]] bool locate_in_row(const Instruction& instruction, const Lanes& active);
  void locate(const Instruction& instruction, const Lanes& active);
  void aligned(const Instruction& instruction, const Lanes& active);

  // machine_transfers.cpp
  [[nodiscard]] Transfer prepare(const Instruction& instruction);
  [[nodiscard]] Taint taint_in(const Transfer& transfer, int64_t at, uint32_t lane);
  void put(const Transfer& transfer, int64_t at, uint32_t lane, Word value, Taint taint);
  /// Whether an element is one cell, and no unspecified value lies in the memory.
  [[nodiscard]] static bool is_plain(const Transfer& transfer);
  /// Whether, where all lanes read one element, any race that they have is one of the first lane's or the last's.
  [[nodiscard]] bool ends_stand_for_all(const Transfer& transfer, Word offset) const;
  /// Whether all lanes access one plain element, each in a copy of its own.
  [[nodiscard]] bool is_register(const Transfer& transfer, const Lanes& active) const;
  /// These give how many of the active lanes they did.
  template <class Bits>
  size_t load_register(const Transfer& transfer);
  template <class Bits>
  size_t store_register(const Transfer& transfer);
  template <class Bits, bool is_watched, bool has_copies>
  size_t load_plainly(const Transfer& transfer, const Lanes& active);
  template <class Bits>
  size_t store_plainly(const Transfer& transfer, const Lanes& active);
  void load(const Instruction& instruction, const Lanes& active);
  void store(const Instruction& instruction, const Lanes& active);
  void atomic(const Instruction& instruction, const Lanes& active);

  // machine_copies.cpp
  /// Comes before each access: reports one that meets a copy in flight, and notes one that starts a copy.
  void watch_copies(const Instruction& instruction, const Lanes& active);
  void commit_copies(const Lanes& active);
  void wait_for_copies(const Instruction& instruction, const Lanes& active);
  void report_copy(const Instruction& instruction, uint32_t lane, Stamp started);

  // matrices.cpp
  void warp_place(const Instruction& instruction, const Lanes& active);
  /// The first lane of each warp that takes part. One with a lane missing is a finding.
  [[nodiscard]] Lanes whole_warps(const Instruction& instruction, const Lanes& active);
  void load_matrix(const Instruction& instruction, const Lanes& active);
  void mma(const Instruction& instruction, const Lanes& active);

  // probes.cpp
  void probe(const Instruction& instruction, const Lanes& active);
  void count_block(const Instruction& launch, Lanes& all);

  // machine_reports.cpp
  [[nodiscard]] Actor actor_at(int site, std::string action, uint32_t lane, int64_t block) const;
  [[nodiscard]] std::string name_of(const Actor& actor) const;
  [[nodiscard]] Event event(Finding::Kind kind, int site, uint32_t lane, std::string detail = {}) const;
  [[nodiscard]] Event event(Finding::Kind kind, const Instruction& access, uint32_t lane, std::string detail = {});
  [[nodiscard]] Taint taint_of(Finding::Kind kind, int site, FunctionRef<Event()> make);
  [[nodiscard]] bool is_news(Finding::Kind kind, int site);
  void report(const Event& event, std::optional<Actor> other = {});
  void report_use(Taint taint, int site, uint32_t lane);
  void report_bounds(const Instruction& instruction, uint32_t lane, int64_t offset);
  void report_race(const Transfer& transfer, uint32_t lane, Stamp rival);
  void report_absent(Finding::Kind kind, int site, uint32_t present, uint32_t absent, std::string_view what);

  [[nodiscard]] View<Word> values(Reg reg) const {
    return reg.varying ? View<Word>{vectors_.as<Word>() + size_t{lane_count_} * reg.index, 1}
                       : View<Word>{scalars_ + reg.index, 0};
  }
  [[nodiscard]] bool is_tainted(Reg reg) const { return tainted_[reg.index] != 0; }
  [[nodiscard]] View<Taint> taints(Reg reg) const {
    return reg.varying ? View<Taint>{vector_taints_.as<Taint>() + size_t{lane_count_} * reg.index, 1}
                       : View<Taint>{scalar_taints_ + reg.index, 0};
  }
  [[nodiscard]] Taint taint(Reg reg, uint32_t lane) const { return is_tainted(reg) ? taints(reg)[lane] : 0; }
  void set_taint(Reg reg, uint32_t lane, Taint taint);
  Stamp advance() { return now_ += stamps::tick; }

  const Bytecode& program_;
  const Options& options_;
  std::vector<Finding> findings_;
  std::set<std::tuple<Finding::Kind, int, std::string_view>> reported_;

  // The pointers are to register 0, with the constants below it.
  std::vector<Word> scalar_file_;
  std::vector<Taint> scalar_taint_file_;
  std::vector<uint8_t> tainted_file_;  ///< Whether any lane of a register is unspecified.
  Word* scalars_;
  Taint* scalar_taints_;
  uint8_t* tainted_;
  Pages vectors_;
  Pages vector_taints_;
  std::vector<Event> origins_{1};
  std::map<std::pair<Finding::Kind, int>, std::pair<int, Taint>> origins_by_site_;  ///< How many, and the last.
  std::vector<Lanes> waiting_;                                                      ///< At the end of each label.

  std::deque<Memory> memories_;
  std::vector<Place> places_;

  const Instruction* region_ = nullptr;  ///< The launch or the parallel loop that is running.
  bool in_kernel_ = false;
  Geometry geometry_;
  Geometry next_geometry_;
  std::array<int64_t, axis_count> given_extents_{};
  std::array<int, axis_count> extent_sites_{};
  uint32_t lane_count_ = 1;
  const uint32_t* thread_of_ = nullptr;
  std::array<int64_t, 3> block_{};
  std::vector<Stamp> block_starts_;
  std::vector<Stamp> warp_barriers_;  ///< Empty until the block meets one.
  Stamp now_ = stamps::tick;
  Stamp shared_barrier_ = 0;
  Stamp global_barrier_ = 0;

  CopiesInFlight copies_;
  std::optional<Counter> counter_;
  std::vector<int64_t> probed_;

  size_t work_ = 0;
  std::chrono::steady_clock::time_point last_poll_;
};

/// Both are in rising order, and so is the result.
void join_lanes(Lanes& lanes, const Lanes& more);

}  // namespace stratir::sim
