// One rank's graph while it is being built. Operations are added in an order in which they could run.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/trace/matching.h"
#include "engine/trace/timeline.h"

namespace orrery::trace {

using cluster::Op;
using cluster::OpIndex;
using cluster::StreamId;

// A collective's `role` is the index of its Exchange, until Bind() fills in the rest.
struct RankGraph {
  Rank rank = 0;
  std::string file;
  std::vector<Op> ops;
  std::vector<std::string> names;
  std::vector<cluster::Dependency> dependencies;  // in order of `after`, each from a lower index

  Nanos start = 0;        // of the first step's own work, in the trace's time
  Nanos unexplained = 0;  // the union of the long delays that no event accounts for
};

// What a builder works from.
struct RankInput {
  const Trace& trace;
  const std::vector<Step>& steps;
  const Matching& matching;
  uint32_t index;      // of the trace in its run
  Nanos start_offset;  // how long after the earliest rank its first step began

  // Null for a communication that has none.
  const Exchange* ExchangeOf(uint32_t communication) const {
    const uint32_t exchange = matching.exchange_of[index][communication];
    return exchange == kNone ? nullptr : &matching.exchanges[exchange];
  }
};

// The host is one chain of operations that follows a clock in the trace's own time. What lies between two points of
// it is work of that length, unless the host was blocked. Not thread-safe.
class Draft {
 public:
  // A longer delay counts as unexplained.
  static constexpr Nanos kLongestUsualDelay = 50'000;

  explicit Draft(const RankInput& input);

  // kNone in `after` stands for nothing.
  OpIndex Add(Op op, std::string_view name, std::span<const OpIndex> after);

  // Keeps a recorded pause, if it has any length, and makes it the only member of `after`.
  void AddGap(Interval gap, StreamId stream, std::vector<OpIndex>& after);

  // One that has no Exchange keeps its recorded length.
  OpIndex AddCommunication(uint32_t communication, StreamId stream, std::vector<OpIndex> after);

  // Says that gradients are ready once `after` is done.
  void MarkGradients(Bytes bytes, OpIndex after);

  // Whether the optimizer issued this kernel or operator at `time`.
  cluster::Subject SubjectOf(NameId name, Nanos time) const;

  // Starts the host at the first step. The step's own work starts once the GPU has done what is left of the step
  // before, which is at `busy_until` on each stream. Returns the operations that stand for that.
  std::vector<OpIndex> StartSteps(std::span<const Nanos> busy_until = {});
  void EndStep(std::vector<OpIndex> after);
  OpIndex last_mark() const { return last_mark_; }

  Nanos host_time() const { return host_time_; }

  // Does nothing if the host is already past `time`.
  void HostWorksUntil(Nanos time, Op op = {.kind = cluster::OpKind::kHostCompute, .stream = cluster::kHostStream},
                      std::string_view name = "host");

  // The host waits for `awaited`, which in the trace ended at `time`.
  void HostWaitsFor(OpIndex awaited, Nanos time);

  // The operation that ends when the host gets to host_time().
  OpIndex Host();

  RankGraph Finish() &&;

 private:
  const RankInput& input_;
  RankGraph graph_;
  std::map<std::string, uint32_t, std::less<>> name_ids_;
  std::vector<Interval> unexplained_;
  Coverage optimizer_;
  std::vector<bool> names_optimizer_;  // by name of the trace

  Nanos host_time_;
  std::vector<OpIndex> host_after_;
  OpIndex last_mark_ = kNone;
  std::map<uint32_t, OpIndex> last_gate_;  // by group
};

// From the GPU's activities and the calls that launch them and wait for them.
RankGraph BuildGpuGraph(const RankInput& input);

// From operators and gloo's spans.
RankGraph BuildCpuGraph(const RankInput& input);

}  // namespace orrery::trace
