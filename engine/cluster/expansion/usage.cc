#include "engine/cluster/expansion/usage.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <utility>

#include "engine/cluster/expansion/program_order.h"

namespace orrery::cluster {
namespace {

// What a rank adds to a synchronised batch norm is no larger.
constexpr Bytes kLargestStatistics = 64 * kKiB;

bool Reduces(const Op& op) {
  return op.collective == CollectiveKind::kAllReduce || op.collective == CollectiveKind::kReduceScatter ||
         op.collective == CollectiveKind::kReduce;
}

// Times are shares of the step's compute.
struct Use {
  const Op& op;
  Bytes size;
  double issued;
  double needed;

  bool Is(CollectiveKind kind) const { return op.collective == kind; }
  bool reduces() const { return Reduces(op); }
  bool gathers() const { return Is(CollectiveKind::kAllGather); }
  bool scatters() const { return Is(CollectiveKind::kReduceScatter); }
  bool of_parameters() const { return op.subject == Subject::kParameters; }
};

template <typename Wanted>
double BytesOf(const std::vector<Use>& uses, Wanted wanted) {
  double sum = 0;
  for (const Use& use : uses) sum += std::invoke(wanted, use) ? static_cast<double>(use.size) : 0;
  return sum;
}

bool GathersThroughForward(const std::vector<Use>& uses) {
  const auto before = std::ranges::subrange(uses.begin(), std::ranges::find_if(uses, &Use::reduces));
  const auto first = std::ranges::find_if(before, &Use::gathers);
  return std::ranges::any_of(before,
                             [&](const Use& use) { return use.gathers() && use.issued > first->issued + 0.02; });
}

// Weights are gathered as the forward pass needs them, or once the optimizer has changed them. Activations are
// gathered in between.
bool ShardsWeights(const std::vector<Use>& uses) {
  if (BytesOf(uses, [](const Use& use) { return use.gathers() && use.of_parameters(); }) > 0) return true;
  const double reduced = BytesOf(uses, &Use::reduces);
  const bool scatters = BytesOf(uses, &Use::scatters) > reduced / 2;
  // A wider format and several micro-batches make the gradients a multiple of the weights.
  const auto is_model = [&](double bytes) {
    const double ratio = reduced / bytes;
    return bytes > 0 && (ratio < (scatters ? 8 : 2.2) || (ratio < 257 && std::abs(ratio - std::round(ratio)) < 0.02));
  };
  const auto first = std::ranges::find_if(uses, &Use::gathers);
  const bool early = first != uses.end() && first->issued < 0.1;
  if (scatters && (early || GathersThroughForward(uses))) return true;
  if (early &&
      is_model(BytesOf(uses, [](const Use& use) { return use.gathers() && use.op.bytes > kLargestStatistics; })))
    return true;
  double after_reductions = 0;
  for (const Use& use : uses) {
    const bool spreads = use.gathers() || use.Is(CollectiveKind::kBroadcast);
    if (use.reduces()) after_reductions = 0;
    if (spreads && use.issued > 0.99) after_reductions += static_cast<double>(use.size);
  }
  return reduced > 0 && is_model(after_reductions);
}

// Beside sharded weights, a loss may gather the features of all ranks.
std::set<Bytes> ActivationSizes(const std::vector<Use>& uses) {
  std::multiset<Bytes> gathered;
  std::set<Bytes> scattered;
  std::set<Bytes> unlabelled;
  for (const Use& use : uses) {
    if (use.gathers()) gathered.insert(use.size);
    if (use.scatters()) scattered.insert(use.size);
    if (use.gathers() && use.op.subject == Subject::kUnknown) unlabelled.insert(use.size);
  }
  if (BytesOf(uses, [](const Use& use) { return use.gathers() && use.of_parameters(); }) > 0) return unlabelled;
  // Gradients are as many as their weights, in a format of up to four times the width.
  const auto has_gradients = [&](Bytes size) {
    return std::ranges::any_of(std::array{0.5, 1.0, 2.0, 4.0}, [&](double width) {
      const double wanted = static_cast<double>(size) * width;
      const auto near = scattered.lower_bound(std::llround(0.99 * wanted));
      return near != scattered.end() && static_cast<double>(*near) <= 1.01 * wanted;
    });
  };
  std::set<Bytes> sizes;
  if (std::ranges::none_of(gathered, has_gradients)) return sizes;
  for (const Use& use : uses) {
    // Frozen weights have no gradients either, but they are gathered for both passes or from the start.
    const bool once_midway = use.gathers() && gathered.count(use.size) == 1 && use.issued > 0.1 && use.issued < 0.9;
    if (once_midway && !has_gradients(use.size)) sizes.insert(use.size);
  }
  return sizes;
}

// Tensor parallelism reduces from the first layer on, and waits each time. Gradients take a whole forward pass and
// some of the backward one to appear, which is longer than the stretches between them.
void JudgeReductions(const std::vector<Use>& uses, GroupUsage& usage) {
  usage.role = GroupRole::kData;
  usage.evidence = "it reduces only once the backward pass has begun";
  const auto first = std::ranges::find_if(uses, &Use::reduces);
  if (std::count_if(uses.begin(), first, std::mem_fn(&Use::gathers)) > 1) {
    usage.evidence = "it gathers through the forward pass, and reduces in the backward one";
    return;
  }
  double longest = 0;
  double last = first->issued;
  int repeats = 0;  // of the first reduction, with compute in between
  for (const Use& use : std::ranges::subrange(first + 1, uses.end())) {
    if (!use.reduces()) continue;
    longest = std::max(longest, use.issued - last);
    if (use.size == first->size && use.issued > last) ++repeats;
    last = use.issued;
  }
  const bool waits = first->needed <= first->issued + 0.02;
  if (first->issued < 0.8 * longest && repeats >= (waits ? 1 : 3)) {
    usage.role = GroupRole::kTensor;
    usage.evidence = "it reduces the same size from the forward pass on";
  } else if (!waits) {
    usage.evidence = "compute goes on beside its reductions";
  } else if (repeats >= (first->issued <= 1.25 * longest ? 1 : 5)) {
    usage.role = GroupRole::kUndecided;
    usage.evidence = "compute waits for its equal reductions, which may be of activations or of gradients";
  }
}

GroupUsage Judge(const std::vector<Use>& uses) {
  GroupUsage usage{
      .carries_tensors = !uses.empty(), .reduces = BytesOf(uses, &Use::reduces) > 0, .shards = ShardsWeights(uses)};
  if (usage.shards) usage.activation_sizes = ActivationSizes(uses);
  const double all = BytesOf(uses, [](const Use&) { return true; });
  if (BytesOf(uses, &Use::of_parameters) > all / 2) {
    usage.role = GroupRole::kData;
    usage.evidence = "it carries weights or gradients";
  } else if (usage.reduces) {
    JudgeReductions(uses, usage);
  } else if (BytesOf(uses, [](const Use& use) { return use.Is(CollectiveKind::kAllToAll); }) > all / 2) {
    usage.role = GroupRole::kExpert;
    usage.evidence = "it carries all-to-alls and no gradients";
  } else if (!uses.empty()) {
    usage.evidence = "it reduces nothing";
  }
  return usage;
}

}  // namespace

Subject GroupUsage::SubjectOf(const Op& op, size_t members) const {
  if (op.subject != Subject::kUnknown) return op.subject;
  const Bytes size = SizeOf(op, members);
  if (Gathers(op.collective)) {
    return shards && op.bytes > kLargestScalars && !activation_sizes.contains(size) ? Subject::kParameters
                                                                                    : Subject::kActivations;
  }
  // A reduction undoes a gather of its size.
  const bool undoes = Reduces(op) && activation_sizes.contains(size);
  return undoes || op.collective == CollectiveKind::kAllToAll ? Subject::kActivations : Subject::kParameters;
}

std::vector<GroupUsage> FindUsage(const Graph& graph, const std::vector<size_t>& sizes) {
  const ProgramOrder order = OrderOf(graph);
  const auto share = [&](double time) { return (time - order.step_start) / std::max(order.step_compute, 1.0); };
  std::vector<std::vector<Use>> uses(sizes.size());
  for (const OpIndex index : order.step) {
    const Op& op = graph.ops()[index];
    if (op.kind != OpKind::kCollective || (op.bytes <= kLargestScalars && op.subject != Subject::kParameters)) continue;
    uses[op.role].push_back({op, SizeOf(op, sizes[op.role]), share(order.issued[index]), share(order.needed[index])});
  }
  std::vector<GroupUsage> usage;
  usage.reserve(uses.size());
  for (const std::vector<Use>& of_role : uses) {
    GroupUsage& found = usage.emplace_back(Judge(of_role));
    if (found.shards) continue;
    for (const Use& use : of_role) {
      if (use.gathers()) found.activation_sizes.insert(use.size);
    }
  }
  for (const Op& op : graph.ops()) {
    if (op.kind == OpKind::kCollective) usage[op.role].used = true;
  }
  return usage;
}

}  // namespace orrery::cluster
