#include "engine/cluster/simulation/folding.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "engine/cluster/simulation/event_loop.h"

namespace orrery::cluster {
namespace {

// Numbers values in order of their first appearance.
template <typename Key>
class Numbering {
 public:
  uint32_t Of(const Key& key) {
    return numbers_.try_emplace(key, static_cast<uint32_t>(numbers_.size())).first->second;
  }
  size_t size() const { return numbers_.size(); }

 private:
  absl::flat_hash_map<Key, uint32_t> numbers_;
};

uint32_t CountOf(const std::vector<uint32_t>& classes) { return std::ranges::max(classes) + 1; }

void KeepSlower(Cost& kept, const Cost& cost) {
  if (cost.time >= kept.time) kept = cost;
}

// Of a folded workload, whose ranks are the classes.
class ClassCosts final : public CollectiveModel {
 public:
  absl::StatusOr<Cost> CollectiveCost(const Op& op, GroupId, std::span<const Rank> members) const override {
    return by_class[members[0]].at(ExchangeKey(op));
  }
  absl::StatusOr<Cost> SendCost(const Op& op, Rank from, Rank) const override {
    return by_class[from].at(ExchangeKey(op));
  }

  std::vector<absl::flat_hash_map<ExchangeKey, Cost>> by_class;
};

std::vector<uint32_t> ClassesIn(const Group& group, const std::vector<uint32_t>& classes) {
  std::vector<uint32_t> found;
  for (const Rank member : group.members) {
    if (found.empty() || found.back() != classes[member]) found.push_back(classes[member]);
  }
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

}  // namespace

Folding::Folding(const Scenario& scenario) : scenario_(scenario), workload_(scenario.workload) {
  for (const Graph& graph : workload_.graphs) {
    std::vector<const Op*>& exchanges = exchanges_.emplace_back();
    absl::flat_hash_set<ExchangeKey> seen;
    std::set<uint32_t> roles;
    for (const Op& op : graph.ops()) {
      if (!op.is_exchange() || !seen.emplace(op).second) continue;
      exchanges.push_back(&op);
      if (op.kind == OpKind::kCollective) roles.insert(op.role);
    }
    group_roles_.emplace_back(roles.begin(), roles.end());
  }
}

absl::StatusOr<Folding> Folding::Of(const Scenario& scenario, const CollectiveModel& model) {
  Folding folding(scenario);
  RETURN_IF_ERROR(folding.AskCosts(model));
  return folding;
}

absl::Status Folding::AskCosts(const CollectiveModel& model) {
  Numbering<std::tuple<ExchangeKey, Nanos, Nanos>> cost_numbers;
  Numbering<CostList> list_numbers;
  CostList list;
  for (Rank rank = 0; rank < workload_.world(); ++rank) {
    const RankBinding& binding = workload_.ranks[rank];
    list.clear();
    for (const Op* op : exchanges_[binding.graph]) {
      const bool sends = op->kind == OpKind::kSend;
      const Group& group = workload_.groups[sends ? kWorldGroup : binding.groups[op->role]];
      if (!sends && group.members[0] < rank) {
        list.push_back(cost_lists_[cost_list_of_[group.members[0]]][list.size()]);
        continue;
      }
      ASSIGN_OR_RETURN(const Cost cost, sends ? model.SendCost(*op, rank, binding.peers[op->role])
                                              : model.CollectiveCost(*op, binding.groups[op->role], group.members));
      list.push_back(cost_numbers.Of({ExchangeKey(*op), cost.time, cost.tail}));
      if (list.back() == costs_.size()) costs_.push_back(cost);
    }
    cost_list_of_.push_back(list_numbers.Of(list));
    if (cost_list_of_.back() == cost_lists_.size()) cost_lists_.push_back(list);
  }
  return absl::OkStatus();
}

Folding::Classes Folding::ByCosts(double tolerance) const {
  Numbering<std::vector<int64_t>> rounded_lists;
  std::vector<uint32_t> rounded_list_of;
  for (const CostList& list : cost_lists_) {
    std::vector<int64_t> rounded;
    for (const uint32_t cost : list)
      rounded.push_back(std::llround(std::log1p(costs_[cost].time) / std::log1p(tolerance)));
    rounded_list_of.push_back(rounded_lists.Of(rounded));
  }
  Numbering<std::tuple<uint32_t, uint32_t, double>> numbers;
  Classes classes(workload_.world());
  for (Rank rank = 0; rank < workload_.world(); ++rank) {
    const double slowdown = scenario_.rank_slowdown.empty() ? 1 : scenario_.rank_slowdown[rank];
    classes[rank] = numbers.Of({workload_.ranks[rank].graph, rounded_list_of[cost_list_of_[rank]], slowdown});
  }
  return classes;
}

// Splits each class by the classes of its peers and of its groups' members, until none splits. Only the latest member
// of a group matters, so it does not count how many of each class there are.
Folding::Classes Folding::Refine(Classes classes) const {
  for (std::vector<uint32_t> signature;;) {
    Numbering<std::vector<uint32_t>> member_sets;
    std::vector<uint32_t> members_of;
    members_of.reserve(workload_.groups.size());
    for (const Group& group : workload_.groups) members_of.push_back(member_sets.Of(ClassesIn(group, classes)));

    Numbering<std::vector<uint32_t>> signatures;
    Classes refined(classes.size());
    for (Rank rank = 0; rank < workload_.world(); ++rank) {
      const RankBinding& binding = workload_.ranks[rank];
      signature.assign(1, classes[rank]);
      for (const uint32_t role : group_roles_[binding.graph]) signature.push_back(members_of[binding.groups[role]]);
      for (const Rank peer : binding.peers) signature.push_back(classes[peer]);
      refined[rank] = signatures.Of(signature);
    }
    if (signatures.size() == CountOf(classes)) return classes;
    classes = std::move(refined);
  }
}

uint64_t Folding::Operations(const Classes& classes) const {
  uint64_t operations = 0;
  for (Rank rank = 0, next = 0; rank < workload_.world(); ++rank) {
    if (classes[rank] < next) continue;
    ++next;
    operations += workload_.graphs[workload_.ranks[rank].graph].ops().size();
  }
  return operations;
}

std::vector<std::map<ExchangeKey, Cost>> Folding::SlowestCosts() const {
  std::vector<std::map<ExchangeKey, Cost>> slowest(workload_.graphs.size());
  absl::flat_hash_set<std::pair<uint32_t, uint32_t>> seen;
  for (Rank rank = 0; rank < workload_.world(); ++rank) {
    const uint32_t graph = workload_.ranks[rank].graph;
    if (!seen.emplace(graph, cost_list_of_[rank]).second) continue;
    const CostList& list = cost_lists_[cost_list_of_[rank]];
    for (size_t i = 0; i < list.size(); ++i)
      KeepSlower(slowest[graph][ExchangeKey(*exchanges_[graph][i])], costs_[list[i]]);
  }
  return slowest;
}

absl::StatusOr<Outcome> Folding::Run(const SimulationOptions& options, Warnings& warnings) const {
  // A class pays what its slowest member does, so the tolerance bounds the error.
  constexpr uint64_t kAffordableOperations = 30'000'000;
  Classes classes = Refine(ByCosts(0.002));
  if (Operations(classes) > kAffordableOperations) classes = Refine(ByCosts(0.03));
  if (Operations(classes) > kAffordableOperations) {
    Classes fewest = Refine(ByCosts(HUGE_VAL));
    if (fewest != classes) {
      warnings.Add(
          "the groups of a stage differ too much to simulate one of each kind, so all took the time of the slowest; "
          "the step may be shorter, which `no_shortcuts` shows");
    }
    classes = std::move(fewest);
  }

  Scenario folded{.steps = scenario_.steps, .compute_scale = scenario_.compute_scale, .system = scenario_.system};
  Workload& workload = folded.workload;
  workload.graphs = workload_.graphs;
  workload.files = workload_.files;
  workload.groups = {WorldGroup(CountOf(classes))};
  folded.logical_dimensions = {CountOf(classes)};
  ClassCosts costs;
  std::vector<Rank> first_ranks;
  std::vector<GroupId> originals = {kWorldGroup};  // by folded group
  std::vector<uint32_t> members_in = {0};          // likewise: the ranks that it stands for
  Numbering<std::pair<uint32_t, std::vector<uint32_t>>> group_numbers;
  absl::flat_hash_set<std::pair<uint32_t, uint32_t>> priced;
  for (Rank rank = 0; rank < workload_.world(); ++rank) {
    const RankBinding& binding = workload_.ranks[rank];
    if (classes[rank] == first_ranks.size()) {
      first_ranks.push_back(rank);
      costs.by_class.emplace_back();
      folded.rank_slowdown.push_back(scenario_.rank_slowdown.empty() ? 1 : scenario_.rank_slowdown[rank]);
      RankBinding& own = workload.ranks.emplace_back(binding);
      for (Rank& peer : own.peers) peer = classes[peer];
      std::ranges::fill(own.groups, kWorldGroup);
      for (const uint32_t role : group_roles_[binding.graph]) {
        const Group& group = workload_.groups[binding.groups[role]];
        std::vector<uint32_t> members = ClassesIn(group, classes);
        own.groups[role] = 1 + group_numbers.Of({role, members});
        if (own.groups[role] < workload.groups.size()) continue;
        workload.groups.push_back({group.name, std::move(members)});
        originals.push_back(binding.groups[role]);
        members_in.push_back(0);
      }
    }
    for (const uint32_t role : group_roles_[binding.graph]) ++members_in[workload.ranks[classes[rank]].groups[role]];
    if (!priced.emplace(classes[rank], cost_list_of_[rank]).second) continue;
    const CostList& list = cost_lists_[cost_list_of_[rank]];
    for (size_t i = 0; i < list.size(); ++i) {
      KeepSlower(costs.by_class[classes[rank]][ExchangeKey(*exchanges_[binding.graph][i])], costs_[list[i]]);
    }
  }

  SimulationOptions folded_options = options;
  std::vector<std::vector<Rank>> traced(first_ranks.size());
  for (Rank& rank : folded_options.traced_ranks) {
    traced[classes[rank]].push_back(rank);
    rank = classes[rank];
  }
  ASSIGN_OR_RETURN(Outcome outcome, RunEveryRank(folded, {.model = &costs}, folded_options, warnings));

  const std::vector<RankOutcome> by_class = std::exchange(outcome.ranks, {});
  outcome.ranks.reserve(classes.size());
  for (const uint32_t own : classes) outcome.ranks.push_back(by_class[own]);
  for (CollectiveOutcome& collective : outcome.collectives) {
    collective.members = static_cast<uint32_t>(workload_.groups[originals[collective.group]].members.size());
    collective.copies = members_in[collective.group] / collective.members;
    collective.group = originals[collective.group];
    collective.first_rank = first_ranks[collective.first_rank];
  }
  for (const OpSpan& span : std::exchange(outcome.spans, {})) {
    for (const Rank rank : traced[span.rank]) {
      if (outcome.spans.size() < kMostSpans) outcome.spans.push_back({rank, span.op, span.start, span.end});
    }
  }
  return outcome;
}

}  // namespace orrery::cluster
