#include "engine/trace/matching.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/expansion/role.h"
#include "engine/trace/clocks.h"
#include "engine/trace/sends.h"

namespace orrery::trace {
namespace {

constexpr std::string_view kRemedy =
    "; pass the complete traces of one run, recorded on all ranks with one schedule, or pass a single rank's trace";

std::vector<Rank> Consecutive(Rank first, uint32_t count) {
  std::vector<Rank> ranks(count);
  std::iota(ranks.begin(), ranks.end(), first);
  return ranks;
}

std::string Describe(const Communication& one) {
  return absl::StrCat(one.KindName(),
                      one.facts.input_bytes ? absl::StrCat(" of ", *one.facts.input_bytes, " bytes") : "");
}

class Matcher {
 public:
  Matcher(const Run& run, const WholeSteps& steps, Warnings& warnings)
      : run_(run), steps_(steps), warnings_(warnings) {}

  absl::StatusOr<Matching> Match() && {
    for (uint32_t trace = 0; trace < run_.traces.size(); ++trace) RETURN_IF_ERROR(Sort(trace));
    for (uint32_t group = 0; group < out_.groups.size(); ++group) RETURN_IF_ERROR(Pair(group));
    out_.clock_shift = AlignClocks(run_, steps_[0][0].start, out_.exchanges);
    for (Exchange& exchange : out_.exchanges) Measure(exchange);
    MeasureSends(run_, out_);
    TightenBounds();
    return std::move(out_);
  }

 private:
  const Communication& At(Exchange::Member member) const {
    return run_.traces[member.trace].communications[member.communication];
  }

  std::optional<uint32_t> StepOfCall(uint32_t trace, const Communication& one) const {
    if (!one.issue && !run_.traces[trace].calls.empty()) return std::nullopt;
    return StepOf(steps_[trace], one.issue.value_or(one).start);
  }

  // Empty for all ranks.
  absl::StatusOr<std::vector<Rank>> MembersOf(const Trace& trace, const CommFacts& facts) {
    std::vector<Rank> members = facts.members;
    if (members.empty() && facts.group_size > 0 && facts.group_size < run_.world) {
      members = Consecutive(*trace.rank - *trace.rank % facts.group_size, facts.group_size);
      warnings_.Add("the trace does not list the ranks of group ", Quoted(facts.group), ", so they are taken to be ",
                    facts.group_size, " neighbours");
    }
    if (members.empty()) return members;
    std::ranges::sort(members);
    if (!std::ranges::binary_search(members, *trace.rank) || members.back() >= run_.world ||
        std::ranges::adjacent_find(members) != members.end()) {
      return BadInput(trace.file, ": the ranks of group ", Quoted(facts.group), " do not fit rank ", *trace.rank,
                      " in a world of ", run_.world, kRemedy);
    }
    if (members.size() == run_.world) members.clear();
    return members;
  }

  // The sender and the receiver; empty unless both are known and recorded.
  std::vector<Rank> PairOf(const Trace& trace, const Communication& one, const std::vector<Rank>& group) const {
    const size_t size = group.empty() ? run_.world : group.size();
    const auto member = [&](Rank index) { return group.empty() ? index : group[index]; };
    Rank peer = one.facts.world_peer.value_or(*trace.rank);
    if (size == 2) peer = member(member(0) == *trace.rank ? 1 : 0);
    if (peer == *trace.rank && one.facts.peer.value_or(size) < size) peer = member(*one.facts.peer);
    if (!run_.complete() || peer == *trace.rank || peer >= run_.world) return {};
    return one.transfer == Transfer::kSend ? std::vector{*trace.rank, peer} : std::vector{peer, *trace.rank};
  }

  // Files a trace's communications under their groups.
  absl::Status Sort(uint32_t index) {
    const Trace& trace = run_.traces[index];
    out_.exchange_of.emplace_back(trace.communications.size(), kNone);
    std::map<uint32_t, size_t> stream_order;
    std::set<std::string> unlisted;
    const bool has_subgroups = std::ranges::any_of(trace.groups, [&](const auto& listed) {
      return listed.second.members.size() > 1 && listed.second.members.size() < run_.world;
    });
    for (uint32_t i = 0; i < trace.communications.size(); ++i) {
      const Communication& one = trace.communications[i];
      if (one.transfer == Transfer::kUnknown || !StepOfCall(index, one)) continue;
      if (one.is_custom && (!one.facts.input_bytes || one.facts.members.empty())) continue;
      TracedGroup group{.name = one.facts.group,
                        .description = one.facts.description,
                        .is_pair = one.transfer != Transfer::kCollective};
      ASSIGN_OR_RETURN(group.members, MembersOf(trace, one.facts));
      if (group.is_pair) {
        group.members = PairOf(trace, one, group.members);
        if (group.members.empty()) continue;
        group.name = absl::StrCat(group.members[0], " to ", group.members[1]);
      } else if (group.members.size() == 1 || run_.world == 1) {
        continue;
      } else if (one.facts.members.empty() && one.facts.group_size == 0) {
        // Each NCCL communicator has a stream of its own.
        if (group.name.empty() && trace.on_gpu()) {
          group.name = absl::StrCat("stream ", stream_order.try_emplace(one.lane, stream_order.size()).first->second);
        }
        unlisted.insert(group.name);
        group.description = has_subgroups ? cluster::kUnknownRanks : cluster::kAllRanks;
      }
      // Converted files number their groups, and keep only the description.
      if (group.description.empty() || group.description == "undefined" || cluster::RoleInWords(group.name))
        group.description = one.facts.group.empty() ? cluster::kAllRanks : one.facts.group;
      const auto [entry, added] = group_ids_.try_emplace({group.name, group.members}, out_.groups.size());
      if (added) {
        if (group.members.empty()) group.members = Consecutive(0, run_.world);
        out_.groups.push_back(std::move(group));
        lists_.emplace_back();
      }
      lists_[entry->second][index].push_back(i);
    }
    if (unlisted.size() > 1 || (!unlisted.empty() && has_subgroups)) {
      warnings_.Add("the run has several groups, but the trace does not say which ranks take part in a collective, ",
                    "so all are taken to; NCCL traces of PyTorch 2.3 and later say");
    }
    return absl::OkStatus();
  }

  absl::Status Pair(uint32_t id) {
    const TracedGroup& group = out_.groups[id];
    std::map<uint32_t, std::vector<uint32_t>>& lists = lists_[id];
    for (const Rank rank : group.members) {
      const auto found =
          std::ranges::lower_bound(run_.traces, rank, {}, [](const Trace& trace) { return *trace.rank; });
      if (found != run_.traces.end() && found->rank == rank) lists.try_emplace(found - run_.traces.begin());
    }
    const auto& [first, reference] = *lists.begin();
    const std::string fault = absl::StrCat("the ranks' collectives do not match",
                                           group.name.empty() ? "" : " in group " + Quoted(group.name));
    for (const auto& [trace, list] : lists) {
      if (list.size() == reference.size()) continue;
      return BadInput(fault, ": ", run_.traces[first].file, " has ", reference.size(), " and ", run_.traces[trace].file,
                      " has ", list.size(), kRemedy);
    }
    for (size_t position = 0; position < reference.size(); ++position) {
      const Communication& one = At({first, reference[position]});
      Exchange exchange{
          .group = id, .kind = group.is_pair ? CollectiveKind::kBroadcast : one.kind, .step = *StepOfCall(first, one)};
      for (const auto& [trace, list] : lists) {
        const Communication& other = At({trace, list[position]});
        if (!Agree(one, other)) {
          return BadInput(fault, ": number ", position + 1, " is ", Describe(one), " in ", run_.traces[first].file,
                          " but ", Describe(other), " in ", run_.traces[trace].file, kRemedy);
        }
        exchange.size = std::max(exchange.size, other.facts.input_bytes);
        exchange.members.push_back({trace, list[position]});
        out_.exchange_of[trace][list[position]] = out_.exchanges.size();
      }
      if (exchange.size && Gathers(exchange.kind)) {
        exchange.size =
            std::min(*exchange.size, cluster::kLargestOpBytes / std::ssize(group.members)) * std::ssize(group.members);
      }
      out_.exchanges.push_back(std::move(exchange));
    }
    return absl::OkStatus();
  }

  static bool Agree(const Communication& a, const Communication& b) {
    const bool sizes_can_differ = a.kind != CollectiveKind::kAllReduce && a.kind != CollectiveKind::kBroadcast;
    return a.kind == b.kind && (sizes_can_differ || !a.facts.input_bytes || !b.facts.input_bytes ||
                                a.facts.input_bytes == b.facts.input_bytes);
  }

  void Measure(Exchange& exchange) const {
    exchange.last_start = INT64_MIN;
    exchange.shortest = INT64_MAX;
    Nanos first_end = INT64_MAX;
    for (const Exchange::Member member : exchange.members) {
      const Communication& one = At(member);
      exchange.last_start = std::max(exchange.last_start, one.start + out_.clock_shift[member.trace]);
      exchange.shortest = std::min(exchange.shortest, one.length());
      first_end = std::min(first_end, one.end + out_.clock_shift[member.trace]);
    }
    // A span of gloo's can outlast its transfer on every rank, as it ends only when its thread gets to run again.
    if (At(exchange.members[0]).activity == kNone && first_end > exchange.last_start) {
      exchange.shortest = std::min(exchange.shortest, first_end - exchange.last_start);
    }
    exchange.transfer = exchange.shortest = std::max<Nanos>(exchange.shortest, 1);
  }

  void TightenBounds() {
    std::map<std::pair<uint32_t, CollectiveKind>, std::vector<Exchange*>> alike;
    for (Exchange& exchange : out_.exchanges) {
      if (!exchange.size || exchange.members.size() == out_.groups[exchange.group].members.size()) continue;
      alike[{exchange.group, exchange.kind}].push_back(&exchange);
    }
    for (auto& [key, list] : alike) {
      std::ranges::sort(list, {}, [](const Exchange* one) { return std::pair(-*one->size, one->shortest); });
      for (size_t i = 1; i < list.size(); ++i) list[i]->transfer = std::min(list[i]->transfer, list[i - 1]->transfer);
    }
  }

  const Run& run_;
  const WholeSteps& steps_;
  Warnings& warnings_;
  Matching out_;
  std::map<std::pair<std::string, std::vector<Rank>>, uint32_t> group_ids_;
  std::vector<std::map<uint32_t, std::vector<uint32_t>>> lists_;  // by group and trace: its communications
};

}  // namespace

absl::StatusOr<Matching> MatchCommunications(const Run& run, const WholeSteps& steps, Warnings& warnings) {
  return Matcher(run, steps, warnings).Match();
}

}  // namespace orrery::trace
