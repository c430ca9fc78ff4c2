#include "engine/gnn/model/schedule.h"

#include <algorithm>
#include <limits>

namespace orrery::gnn {
namespace {

constexpr int kUnplaced = std::numeric_limits<int>::max();

// Edmonds and Karp's maximum flow.
class MinimumCut {
 public:
  static constexpr int kSource = 0;
  static constexpr int kSink = 1;
  static constexpr int64_t kUncuttable = int64_t{1} << 50;

  explicit MinimumCut(int nodes) : arcs_from_(nodes) {}

  void AddArc(int from, int to, int64_t capacity = kUncuttable) {
    arcs_from_[from].push_back(static_cast<int>(arcs_.size()));
    arcs_.push_back({to, capacity});
    arcs_from_[to].push_back(static_cast<int>(arcs_.size()));
    arcs_.push_back({from, 0});
  }

  // Whether each node is on the source's side, in the minimum cut that has the fewest there.
  std::vector<bool> Solve() {
    while (true) {
      std::vector<bool> reached(arcs_from_.size());
      std::vector<int> via(arcs_from_.size());
      std::vector<int> queue = {kSource};
      reached[kSource] = true;
      for (size_t next = 0; next < queue.size() && !reached[kSink]; ++next) {
        for (const int arc : arcs_from_[queue[next]]) {
          const auto [to, room] = arcs_[arc];
          if (room == 0 || reached[to]) continue;
          reached[to] = true;
          via[to] = arc;
          queue.push_back(to);
        }
      }
      if (!reached[kSink]) return reached;
      int64_t flow = kUncuttable;
      for (int at = kSink; at != kSource; at = arcs_[via[at] ^ 1].to) flow = std::min(flow, arcs_[via[at]].room);
      for (int at = kSink; at != kSource; at = arcs_[via[at] ^ 1].to) {
        arcs_[via[at]].room -= flow;
        arcs_[via[at] ^ 1].room += flow;
      }
    }
  }

 private:
  struct Arc {
    int to = 0;
    int64_t room = 0;
  };

  std::vector<Arc> arcs_;  // Each beside its reverse.
  std::vector<std::vector<int>> arcs_from_;
};

bool IsBarrier(const Step& step) { return step.edges || step.op == "standardize"; }

std::vector<std::vector<int>> FindUsers(const Program& program) {
  std::vector<std::vector<int>> users(program.steps.size());
  for (int step = program.output; step > 0; --step) {
    if (step != program.output && users[step].empty()) continue;
    for (const int input : program.steps[step].inputs) users[input].push_back(step);
  }
  return users;
}

// A linear map commutes with a weighted sum of rows. Its bias does not, and stays behind.
void NarrowEarly(Program& program) {
  const std::vector<std::vector<int>> users = FindUsers(program);
  for (int at = program.output; at > 0; --at) {
    Step& late = program.steps[at];
    if (late.op != "linear" || users[late.inputs[0]] != std::vector{at}) continue;
    Step& early = program.steps[late.inputs[0]];
    if (early.op != "aggregate" || early.bias || IdentityOf(early.edges->reduction) != 0) continue;
    if (StrideOf(late.width) >= StrideOf(early.width)) continue;
    std::swap(early.op, late.op);
    std::swap(early.numbers, late.numbers);
    std::swap(early.weight, late.weight);
    std::swap(early.edges, late.edges);
    early.width = late.width;
  }
}

// Gives `pass` the steps that `barrier` needs, and any others that make the rows which must be kept narrower.
// Each step is a node of the flow, on the source's side if it runs by then. A second node charges its width just once.
void FillPass(const Program& program, int pass, int barrier, Schedule& schedule) {
  std::vector<int>& pass_of = schedule.pass_of;
  const auto node = [](int step) { return 2 + 2 * step; };
  const std::vector<int>& wanted = program.steps[barrier].inputs;
  MinimumCut cut(node(program.output + 1));
  for (const int input : wanted) cut.AddArc(MinimumCut::kSource, node(input));
  for (int step = 0; step <= program.output; ++step) {
    if (pass_of[step] == Schedule::kNever) continue;
    if (pass_of[step] != kUnplaced) {
      cut.AddArc(MinimumCut::kSource, node(step));
    } else if (IsBarrier(program.steps[step])) {
      cut.AddArc(node(step), MinimumCut::kSink);
    }
    const bool stored_anyway = step == wanted[0] && StoresItsInput(program.steps[barrier]);
    cut.AddArc(node(step), node(step) + 1, stored_anyway ? 0 : StrideOf(program.width(step)));
    for (const int user : schedule.users[step]) {
      if (pass_of[user] != kUnplaced) continue;
      cut.AddArc(node(user), node(step));
      if (user != barrier || step != wanted[0]) cut.AddArc(node(step) + 1, node(user));
    }
  }
  const std::vector<bool> runs = cut.Solve();
  for (int step = 0; step <= program.output; ++step) {
    if (pass_of[step] == kUnplaced && runs[node(step)]) pass_of[step] = pass;
  }
}

}  // namespace

bool StoresItsInput(const Step& barrier) {
  return !barrier.edges || !FindOperation(barrier.op)->layer(barrier)->prepares();
}

Schedule MakeSchedule(Program& program) {
  NarrowEarly(program);
  Schedule schedule = {.pass_of = std::vector(program.steps.size(), Schedule::kNever), .users = FindUsers(program)};
  schedule.pass_of[0] = 0;
  for (int step = 1; step <= program.output; ++step) {
    if (step != program.output && schedule.users[step].empty()) continue;
    schedule.pass_of[step] = kUnplaced;
    if (IsBarrier(program.steps[step])) schedule.barriers.push_back(step);
  }
  int pass = 0;
  for (const int barrier : schedule.barriers) {
    FillPass(program, pass, barrier, schedule);
    schedule.pass_of[barrier] = ++pass;
  }
  std::ranges::replace(schedule.pass_of, kUnplaced, pass);
  return schedule;
}

}  // namespace orrery::gnn
