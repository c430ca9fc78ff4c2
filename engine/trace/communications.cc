#include "engine/trace/communications.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "engine/cluster/expansion/role.h"
#include "engine/trace/kernel_names.h"
#include "engine/trace/timeline.h"

namespace orrery::trace {
namespace {

struct Operation {
  Transfer transfer = Transfer::kUnknown;
  CollectiveKind kind = CollectiveKind::kAllReduce;

  bool operator==(const Operation&) const = default;
};

Operation ParseOperation(std::string_view name) {
  const std::string letters = absl::AsciiStrToLower(absl::StrReplaceAll(name, {{"_", ""}}));
  if (absl::StrContains(letters, "sendrecv")) return {};
  // A name that holds another comes before it.
  constexpr std::pair<std::string_view, CollectiveKind> kKinds[] = {{"allreduce", CollectiveKind::kAllReduce},
                                                                    {"allgather", CollectiveKind::kAllGather},
                                                                    {"reducescatter", CollectiveKind::kReduceScatter},
                                                                    {"alltoall", CollectiveKind::kAllToAll},
                                                                    {"broadcast", CollectiveKind::kBroadcast},
                                                                    {"barrier", CollectiveKind::kBarrier},
                                                                    {"reduce", CollectiveKind::kReduce},
                                                                    {"gather", CollectiveKind::kGather},
                                                                    {"scatter", CollectiveKind::kScatter}};
  for (const auto& [part, kind] : kKinds) {
    if (absl::StrContains(letters, part)) return {Transfer::kCollective, kind};
  }
  if (letters == "send") return {Transfer::kSend};
  return letters.starts_with("recv") ? Operation{Transfer::kReceive} : Operation{};
}

// Adds what `known` lacks.
void Learn(const CommFacts& source, CommFacts& known) {
  if (ParseOperation(known.operation).transfer == Transfer::kUnknown) known.operation = source.operation;
  if (!known.input_bytes) known.input_bytes = source.input_bytes;
  if (known.group.empty()) known.group = source.group;
  if (known.group_size == 0) known.group_size = source.group_size;
  if (known.members.empty()) known.members = source.members;
  if (known.description.empty()) known.description = source.description;
  if (!known.peer) known.peer = source.peer;
  if (!known.world_peer) known.world_peer = source.world_peer;
  if (!known.blocking) known.blocking = source.blocking;
}

class Finder {
 public:
  explicit Finder(const Trace& trace) : trace_(trace) {
    for (const HostSpan& span : trace.spans) {
      if (span.facts != kNone) spans_[{span.kind, span.thread}].push_back(&span);
      if (span.kind == Landmark::kSharding || span.kind == Landmark::kAccumulate) of_parameters_.Add(span);
    }
    for (const Activity& kernel : trace.activities) {
      if (kernel.kind != ActivityKind::kCommunication || kernel.launch == kNone) continue;
      launches_[trace.calls[kernel.launch].thread].push_back(trace.calls[kernel.launch].start);
    }
    for (auto& [thread, times] : launches_) std::ranges::sort(times);
  }

  void AddKernel(uint32_t index, std::vector<Communication>& all) const {
    const Activity& kernel = trace_.activities[index];
    const std::string_view name = trace_.names[kernel.name];
    Communication found{kernel};
    found.activity = index;
    found.lane = kernel.stream;
    if (kernel.facts != kNone) found.facts = trace_.facts[kernel.facts];
    const Call* launch = kernel.launch == kNone ? nullptr : &trace_.calls[kernel.launch];
    if (launch != nullptr) found.issue = *launch;
    if (!IsLibraryKernel(name)) return all.push_back(Custom(std::move(found), name, launch));
    if (launch != nullptr) {
      for (const Landmark kind : {Landmark::kParameters, Landmark::kAnnotation, Landmark::kTag, Landmark::kFrontEnd})
        LearnFrom(Enclosing(kind, launch->thread, launch->start), found);
      if (ParseOperation(found.facts.operation).transfer == Transfer::kUnknown && AddBatch(found, *launch, all)) return;
    }
    // The last resort, since a kernel named SendRecv or Generic can be anything.
    Learn({.operation = std::string(name.substr(0, name.find_first_of("(<")))}, found.facts);
    all.push_back(Classified(std::move(found)));
  }

  // `unmatched` are the c10d calls that no span has been found for, in order.
  Communication FromGloo(const HostSpan& span, std::vector<const HostSpan*>& unmatched) const {
    Communication found{span};
    found.lane = span.thread;
    found.facts = trace_.facts[span.facts];
    const Operation carried = ParseOperation(found.facts.operation);
    const auto call = std::ranges::find_if(unmatched, [&](const HostSpan* candidate) {
      const Operation asked = ParseOperation(trace_.facts[candidate->facts].operation);
      // gloo carries out a reduce-scatter as an all-reduce.
      return asked == carried ||
             (asked.kind == CollectiveKind::kReduceScatter && carried == Operation{Transfer::kCollective});
    });
    if (call != unmatched.end()) {
      const HostSpan& front = **call;
      unmatched.erase(call);
      found.issue = front;
      found.on_calling_thread = front.thread == span.thread;
      LearnFrom(&front, found);
      LearnFrom(Enclosing(Landmark::kTag, front.thread, front.start), found);
    }
    return Classified(std::move(found));
  }

 private:
  // Spans of one kind on one thread do not nest.
  const HostSpan* Enclosing(Landmark kind, uint32_t thread, Nanos time) const {
    const auto list = spans_.find({kind, thread});
    if (list == spans_.end()) return nullptr;
    const auto after = std::ranges::upper_bound(list->second, time, {}, &HostSpan::start);
    return after != list->second.begin() && after[-1]->Contains(time) ? after[-1] : nullptr;
  }

  // batch_isend_irecv() and the coalescing manager record each part, and launch one kernel after the last has closed.
  bool AddBatch(const Communication& kernel, const Call& launch, std::vector<Communication>& all) const {
    const auto records = spans_.find({Landmark::kParameters, launch.thread});
    if (records == spans_.end()) return false;
    const std::vector<Nanos>& launches = launches_.at(launch.thread);
    const auto own = std::ranges::lower_bound(launches, launch.start);
    auto record =
        std::ranges::upper_bound(records->second, own == launches.begin() ? INT64_MIN : own[-1], {}, &HostSpan::start);
    const size_t first = all.size();
    for (; record != records->second.end() && (*record)->end <= launch.start; ++record) {
      Communication part = kernel;
      part.facts = trace_.facts[(*record)->facts];
      part = Classified(std::move(part));
      if (part.transfer == Transfer::kUnknown) continue;
      if (part.transfer != Transfer::kCollective) {
        LearnPeer(**record, part.facts);
      } else if (all.size() > first && all.back().kind == part.kind && all.back().facts.group == part.facts.group) {
        std::optional<Bytes>& sum = all.back().facts.input_bytes;
        if (sum) sum = std::min(*sum + part.facts.input_bytes.value_or(0), cluster::kLargestOpBytes);
        continue;
      }
      all.push_back(std::move(part));
    }
    return all.size() > first;
  }

  // Before "Dst Rank" was recorded, only the call's inputs named the peer.
  void LearnPeer(const HostSpan& record, CommFacts& facts) const {
    if (const HostSpan* call = Enclosing(Landmark::kFrontEnd, record.thread, record.start))
      facts.peer = trace_.facts[call->facts].peer;
  }

  // No record names the group of such a kernel. It is the tensor-parallel one, if one is listed or there is no choice.
  Communication Custom(Communication found, std::string_view name, const Call* launch) const {
    found.is_custom = true;
    found.facts = {.operation = std::string(CustomOperation(name))};
    found = Classified(std::move(found));
    found.subject = found.kind == CollectiveKind::kAllToAll ? cluster::Subject::kTokens : cluster::Subject::kUnknown;
    const HostSpan* op = launch == nullptr ? nullptr : Enclosing(Landmark::kCustom, launch->thread, launch->start);
    if (op == nullptr || found.transfer == Transfer::kUnknown || found.kind == CollectiveKind::kAllToAll) return found;
    found.facts.input_bytes = trace_.facts[op->facts].input_bytes;
    std::set<std::vector<Rank>> candidates;
    for (const auto& [id, group] : trace_.groups) {
      if (group.members.size() < 2 || std::ranges::count(group.members, trace_.rank) == 0) continue;
      candidates.insert(group.members);
      if (!found.facts.description.empty() || cluster::RoleInWords(group.description) != cluster::GroupRole::kTensor)
        continue;
      found.facts.description = group.description;
      found.facts.members = group.members;
    }
    if (candidates.size() == 1) found.facts.members = *candidates.begin();
    found.facts.group = "custom kernels";
    return found;
  }

  void LearnFrom(const HostSpan* span, Communication& found) const {
    if (span == nullptr) return;
    Learn(trace_.facts[span->facts], found.facts);
    found.issue = {std::min(found.issue->start, span->start), std::max(found.issue->end, span->end)};
  }

  Communication Classified(Communication found) const {
    const Operation operation = ParseOperation(found.facts.operation);
    found.transfer = operation.transfer;
    found.kind = operation.kind;
    if (found.kind == CollectiveKind::kBarrier) found.facts.input_bytes = 0;
    const auto group = trace_.groups.find(found.facts.group);
    if (group != trace_.groups.end())
      Learn({.description = group->second.description, .members = group->second.members}, found.facts);
    if (found.issue && of_parameters_.Within({found.issue->start, found.issue->start + 1}) > 0)
      found.subject = cluster::Subject::kParameters;
    return found;
  }

  const Trace& trace_;
  std::map<std::pair<Landmark, uint32_t>, std::vector<const HostSpan*>> spans_;
  std::map<uint32_t, std::vector<Nanos>> launches_;  // of communication, by thread
  Coverage of_parameters_;                           // where DDP and FSDP are at work
};

}  // namespace

std::string_view Communication::KindName() const {
  if (transfer == Transfer::kCollective) return NameOf(kind);
  return transfer == Transfer::kSend ? "send" : transfer == Transfer::kReceive ? "recv" : "unknown";
}

std::vector<Communication> FindCommunications(const Trace& trace) {
  const Finder finder(trace);
  std::vector<Communication> found;
  if (trace.on_gpu()) {
    for (uint32_t i = 0; i < trace.activities.size(); ++i) {
      if (trace.activities[i].kind == ActivityKind::kCommunication) finder.AddKernel(i, found);
    }
  } else {
    std::vector<const HostSpan*> unmatched;
    for (const HostSpan& span : trace.spans) {
      if (span.kind == Landmark::kFrontEnd) unmatched.push_back(&span);
      if (span.kind == Landmark::kGloo) found.push_back(finder.FromGloo(span, unmatched));
    }
  }
  std::ranges::stable_sort(found, {},
                           [](const Communication& one) { return one.issue ? one.issue->start : one.start; });
  return found;
}

}  // namespace orrery::trace
