#include "engine/planning/candidates.h"

#include <algorithm>
#include <functional>
#include <span>

#include "base/status.h"
#include "engine/training/launch.h"
#include "orrery/v1/training.pb.h"

namespace orrery::planning {
namespace {

using training::Layout;
using Choices = std::vector<uint32_t>;

constexpr int64_t kShortestContextSlice = 2048;

struct Axis {
  bool given;
  Choices choices;
  std::function<void(v1::Layout&, uint32_t)> set;
};

Choices DivisorsOf(int64_t number, int64_t most) {
  Choices divisors;
  for (uint32_t divisor = 1; divisor <= std::clamp<int64_t>(most, 1, number); ++divisor) {
    if (number % divisor == 0) divisors.push_back(divisor);
  }
  return divisors;
}

std::vector<Axis> AxesOf(const v1::Layout& fixed, const training::Setup& setup) {
  const training::Model& model = setup.model;
  const int64_t world = fixed.world();
  const int64_t experts = model.experts() != nullptr ? model.experts()->count : 1;
  const bool latent = std::ranges::any_of(
      model.kinds, [](const training::Layer& layer) { return layer.attention && layer.attention->kv_rank > 0; });
  // The modules that cost little to compute again, as Megatron-LM's recipes choose them.
  const std::string modules =
      absl::StrCat("norm", experts > 1 ? ",act" : "", latent ? ",qkv" : "", model.flash_attention ? "" : ",attention");
  const auto recompute = [modules](v1::Layout& layout, uint32_t level) {
    layout.set_recompute(level == 2 ? "full" : "none");
    layout.set_recompute_modules(level == 1 ? modules : "");
  };
  return {
      {fixed.tp() > 0, DivisorsOf(world, SegmentOf(setup.hardware, fixed.world())), &v1::Layout::set_tp},
      {fixed.cp() > 0, DivisorsOf(world, model.sequence / kShortestContextSlice), &v1::Layout::set_cp},
      {fixed.pp() > 0, DivisorsOf(world, model.layers()), &v1::Layout::set_pp},
      {fixed.ep() > 0, DivisorsOf(experts, world), &v1::Layout::set_ep},
      {fixed.etp() > 0 || experts == 1, DivisorsOf(world, setup.hardware.host_gpus), &v1::Layout::set_etp},
      {fixed.interleave() > 0, {1, 2, 3, 4, 5, 6, 7, 8}, &v1::Layout::set_interleave},
      {fixed.micro_batch() > 0, {1, 2, 4, 8, 16}, &v1::Layout::set_micro_batch},
      {!fixed.schedule().empty(),
       {0, 2, 3},
       [](v1::Layout& layout, uint32_t index) { layout.set_schedule(training::kScheduleNames[index]); }},
      {!fixed.dispatcher().empty() || experts == 1,
       {0, 1},
       [](v1::Layout& layout, uint32_t index) { layout.set_dispatcher(training::kDispatcherNames[index]); }},
      {fixed.has_zero(), {0, 1, 2, 3}, &v1::Layout::set_zero},
      {!fixed.recompute().empty() || !fixed.recompute_modules().empty(), {0, 1, 2}, recompute},
      {fixed.has_sequence_parallel(), {1}, [](v1::Layout& layout, uint32_t) { layout.set_sequence_parallel(true); }}};
}

class Enumerator {
 public:
  Enumerator(const v1::Layout& fixed, const training::Setup& setup, bool only_supported)
      : fixed_(fixed), setup_(setup), only_supported_(only_supported), given_(fixed) {}

  void Visit(std::span<const Axis> axes) {
    if (axes.empty()) return Consider();
    if (axes[0].given) return Visit(axes.subspan(1));
    for (const uint32_t choice : axes[0].choices) {
      const v1::Layout before = given_;
      axes[0].set(given_, choice);
      if (!Repeats(before) && CouldDivide()) Visit(axes.subspan(1));
      given_ = before;
    }
  }

  std::vector<Layout> layouts;
  absl::Status first_fault;

 private:
  // Whether the last choice adds nothing worth trying beside the earlier ones.
  bool Repeats(const v1::Layout& before) const {
    if (given_.etp() != before.etp()) return given_.etp() != 1 && given_.etp() != given_.tp();
    if (given_.dispatcher() != before.dispatcher()) return given_.dispatcher() != "alltoall" && given_.ep() == 1;
    if (given_.schedule() != before.schedule())
      return given_.schedule() != "1f1b" && (given_.pp() == 1 || !only_supported_);
    return false;
  }

  // Prunes the search, once a fault is known that can be reported.
  bool CouldDivide() const {
    if (first_fault.ok()) return true;
    const auto or_one = [](uint32_t count) -> uint64_t { return std::max(count, 1U); };
    const uint64_t replica = or_one(given_.tp()) * or_one(given_.cp()) * or_one(given_.pp());
    if (replica == 0 || fixed_.world() % replica != 0) return false;
    if (fixed_.world() / or_one(given_.pp()) % (or_one(given_.ep()) * or_one(given_.etp())) != 0) return false;
    if (given_.interleave() > 1 && given_.pp() == 1) return false;
    return given_.pp() == 0 || given_.cp() == 0 || given_.tp() == 0 ||
           fixed_.global_batch() % (fixed_.world() / replica * or_one(given_.micro_batch())) == 0;
  }

  void Consider() {
    absl::StatusOr<Layout> layout = ResolveLayout(given_, setup_.model, setup_.framework);
    first_fault.Update(layout.status());
    if (!layout.ok() || (only_supported_ && !Unsupported(setup_.With(*layout)).empty())) return;
    // With one replica, every ZeRO stage is the same.
    const bool alone = layout->stage_size() == layout->tp && layout->ep == 1;
    if (!fixed_.has_zero() && alone && layout->zero > 0) {
      Layout plain = *layout;
      plain.zero = 0;
      if (!only_supported_ || Unsupported(setup_.With(plain)).empty()) return;
    }
    layouts.push_back(*std::move(layout));
  }

  const v1::Layout& fixed_;
  const training::Setup& setup_;
  const bool only_supported_;
  v1::Layout given_;
};

}  // namespace

absl::StatusOr<std::vector<Layout>> Candidates(const v1::Layout& fixed, const training::Setup& setup) {
  const std::vector<Axis> axes = AxesOf(fixed, setup);
  absl::Status fault;
  for (const bool only_supported : {true, false}) {
    Enumerator enumerator(fixed, setup, only_supported);
    enumerator.Visit(axes);
    if (!enumerator.layouts.empty()) return std::move(enumerator.layouts);
    fault = enumerator.first_fault;
  }
  return At("no layout is valid; in the simplest", fault);
}

}  // namespace orrery::planning
