#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/planning_figures.h"
#include "engine/core/discarded_artifacts.h"
#include "engine/core/parallel.h"
#include "engine/planning/planning.h"
#include "engine/simulate/simulate.h"
#include "engine/training/figures.h"
#include "engine/training/memory.h"
#include "engine/training/pricing.h"
#include "engine/training/schedule.h"
#include "engine/training/training.h"

namespace orrery::planning {
namespace {

using training::Hardware;
using training::Layout;
using training::Model;
using Choices = std::vector<uint32_t>;

constexpr uint32_t kUsualTop = 10;
constexpr int kSimulatedInDivision = 4;
constexpr int kConfirmedInRound = 4;
constexpr uint32_t kLargestTop = 1000;
constexpr int64_t kUsualBatchTokens = 1 << 22;
constexpr int64_t kShortestContextSlice = 2048;

struct Candidate {
  Layout layout;
  double memory = 0;
  Nanos step = std::numeric_limits<Nanos>::max();  // if no two exchanges met
};

using Division = std::array<uint32_t, 4>;

Division DivisionOf(const Layout& layout) { return {layout.tp, layout.cp, layout.pp, layout.ep}; }

Choices DivisorsOf(int64_t number, int64_t most) {
  Choices divisors;
  for (uint32_t divisor = 1; divisor <= std::clamp<int64_t>(most, 1, number); ++divisor) {
    if (number % divisor == 0) divisors.push_back(divisor);
  }
  return divisors;
}

// Every valid layout that agrees with `fixed`, simplest first.
absl::StatusOr<std::vector<Candidate>> Enumerate(const v1::Layout& fixed, const Model& model,
                                                 const Hardware& hardware) {
  struct Axis {
    bool given;
    Choices choices;
    std::function<void(v1::Layout&, uint32_t)> set;
  };
  const int64_t world = fixed.world();
  const Axis axes[] = {
      {fixed.tp() > 0, DivisorsOf(world, hardware.domain_gpus), &v1::Layout::set_tp},
      {fixed.cp() > 0, DivisorsOf(world, model.sequence / kShortestContextSlice), &v1::Layout::set_cp},
      {fixed.pp() > 0, DivisorsOf(world, model.layers), &v1::Layout::set_pp},
      {fixed.ep() > 0, DivisorsOf(model.experts, world), &v1::Layout::set_ep},
      {fixed.interleave() > 0, {1, 2, 3, 4, 5, 6, 7, 8}, &v1::Layout::set_interleave},
      {fixed.micro_batch() > 0, {1, 2, 4, 8, 16}, &v1::Layout::set_micro_batch},
      {fixed.has_zero(), {0, 1, 2, 3}, &v1::Layout::set_zero},
      {!fixed.recompute().empty(), model.flash_attention ? Choices{0, 2} : Choices{0, 1, 2},
       [](v1::Layout& layout, uint32_t index) { layout.set_recompute(training::kRecomputeNames[index]); }},
      {fixed.has_sequence_parallel(), {1}, [](v1::Layout& layout, uint32_t) { layout.set_sequence_parallel(true); }}};

  std::vector<Candidate> candidates;
  absl::Status first_fault;
  v1::Layout given = fixed;
  const std::function<void(size_t)> visit = [&](size_t depth) {
    if (depth == std::size(axes)) {
      const absl::StatusOr<Layout> layout = training::ResolveLayout(given, model);
      first_fault.Update(layout.status());
      if (layout.ok() && (fixed.has_zero() || layout->zero == 0 || layout->cp * layout->dp > 1))
        candidates.push_back({*layout});
    } else if (axes[depth].given) {
      visit(depth + 1);
    } else {
      for (const uint32_t choice : axes[depth].choices) {
        axes[depth].set(given, choice);
        visit(depth + 1);
      }
    }
  };
  visit(0);
  if (candidates.empty()) return At("no layout is valid; in the simplest", first_fault);
  return candidates;
}

// Near the usual number of tokens, and a power of two times whatever else the GPUs and the micro-batch need, so that
// it rules out as few layouts as it can.
uint32_t UsualBatch(const v1::Layout& fixed, const Model& model) {
  const uint64_t round = uint64_t{fixed.world()} * std::max(fixed.micro_batch(), 1U);
  const auto odd = static_cast<double>(round >> std::countr_zero(round));
  const double doublings = std::round(std::log2(kUsualBatchTokens / static_cast<double>(model.sequence) / odd));
  return static_cast<uint32_t>(std::min<double>(odd * std::exp2(std::max(doublings, 0.0)), UINT32_MAX));
}

double TimeIn(const v1::TrainingFigures& figures, std::string_view name) {
  const auto found = std::ranges::find(figures.breakdown(), name, &v1::TimeShare::name);
  return found == figures.breakdown().end() ? 0 : found->time_ms();
}

class Planner {
 public:
  Planner(const v1::PlanRequest& request, Model model, Hardware hardware, const JobContext& context)
      : request_(request), model_(std::move(model)), hardware_(std::move(hardware)), context_(context) {}

  absl::StatusOr<v1::PlanResult> Run(const v1::Layout& fixed) {
    ASSIGN_OR_RETURN(cluster_, training::SizedCluster::Create(hardware_, fixed.world()));
    ASSIGN_OR_RETURN(candidates_, Enumerate(fixed, model_, hardware_));
    result_.set_searched(static_cast<uint32_t>(candidates_.size()));
    RETURN_IF_ERROR(Rank());
    result_.set_fitting(static_cast<uint32_t>(candidates_.size()));
    RETURN_IF_ERROR(ListTheBest());
    RETURN_IF_ERROR(Confirm());
    RETURN_IF_ERROR(Explain());
    return result_;
  }

 private:
  absl::StatusOr<training::Program> ProgramOf(const Candidate& candidate) const {
    ASSIGN_OR_RETURN(const training::Program program, MakeProgram(model_, candidate.layout, hardware_));
    return cluster_->Price(program);
  }

  absl::Status Rank() {
    const double limit = UsableMemory(hardware_);
    RETURN_IF_ERROR(ParallelFor(context_, "ranking", std::ssize(candidates_), [&](int64_t i) -> absl::Status {
      Candidate& candidate = candidates_[i];
      candidate.memory = PeakOf(MemoryOf(model_, candidate.layout));
      if (candidate.memory > limit) return absl::OkStatus();
      ASSIGN_OR_RETURN(const training::Program program, ProgramOf(candidate));
      candidate.step = StepTime(program);
      return absl::OkStatus();
    }));
    const Candidate smallest = std::ranges::min(candidates_, {}, &Candidate::memory);
    if (smallest.memory > limit) {
      return BadInput("no layout fits: a GPU has ", FormatBytes(limit), ", and the leanest (",
                      OptionsOf(smallest.layout), ") needs ", FormatBytes(smallest.memory),
                      "; use more GPUs or a shorter --seq-len");
    }
    std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.memory > limit; });
    std::ranges::stable_sort(candidates_, {}, &Candidate::step);
    return absl::OkStatus();
  }

  absl::StatusOr<v1::PlannedLayout> Describe(const Candidate& candidate, Nanos step) const {
    ASSIGN_OR_RETURN(const training::Program program, ProgramOf(candidate));
    v1::PlannedLayout planned;
    planned.set_analytical_step_ms(static_cast<double>(step) / 1e6);
    planned.set_options(OptionsOf(candidate.layout));
    DescribeStep(model_, hardware_, program, step, true, *planned.mutable_training());
    return planned;
  }

  // Only the best of each way to divide the GPUs, or the list would hold one layout ten times with small changes.
  // Exchanges that meet only add time, so a simulated layout is listed once no other could still beat it.
  absl::Status ListTheBest() {
    const int top = static_cast<int>(std::max(request_.top() > 0 ? request_.top() : kUsualTop, request_.confirm()));
    std::map<Division, int> tried;
    std::set<Division> listed;
    std::multimap<Nanos, const Candidate*> simulated;
    for (auto next = candidates_.begin();
         result_.layouts_size() < top && (next != candidates_.end() || !simulated.empty());) {
      if (!simulated.empty() && (next == candidates_.end() || simulated.begin()->first <= next->step)) {
        const auto best = simulated.extract(simulated.begin());
        if (!listed.insert(DivisionOf(best.mapped()->layout)).second) continue;
        ASSIGN_OR_RETURN(*result_.add_layouts(), Describe(*best.mapped(), best.key()));
        continue;
      }
      const Candidate& candidate = *next++;
      const Division division = DivisionOf(candidate.layout);
      if (listed.contains(division) || ++tried[division] > kSimulatedInDivision) continue;
      context_.progress("simulating", static_cast<double>(result_.layouts_size()) / top);
      ASSIGN_OR_RETURN(const training::Program program, ProgramOf(candidate));
      ASSIGN_OR_RETURN(const Nanos step, At(OptionsOf(candidate.layout), cluster_->Simulate(program, context_.stop)));
      simulated.emplace(step, &candidate);
    }
    return absl::OkStatus();
  }

  // Contention only adds time, so the search may stop where the analytical times pass the best confirmed one.
  // It goes in rounds of a fixed size, so that the result does not depend on the number of threads.
  absl::Status Confirm() {
    auto& layouts = *result_.mutable_layouts();
    const int most = std::min(request_.has_confirm() ? static_cast<int>(request_.confirm()) : INT_MAX, layouts.size());
    const int round = request_.has_confirm() ? most : kConfirmedInRound;
    for (int done = 0; done < most && (done == 0 || layouts[done].analytical_step_ms() < StepMs(layouts[0]));) {
      const int count = std::min(round, most - done);
      RETURN_IF_ERROR(ParallelFor(context_, "confirming", count,
                                  [&](int64_t i) { return SimulateFlow(layouts[done + static_cast<int>(i)]); }));
      done += count;
      std::stable_sort(layouts.begin(), layouts.begin() + done,
                       [](const auto& a, const auto& b) { return StepMs(a) < StepMs(b); });
    }
    return absl::OkStatus();
  }

  absl::Status SimulateFlow(v1::PlannedLayout& planned) const {
    v1::SimulateRequest run = request_.run();
    *run.mutable_model()->mutable_layout() = planned.training().layout();
    run.set_backend("flow");
    DiscardedArtifacts artifacts;
    ASSIGN_OR_RETURN(const v1::SimulateResult flow,
                     At(planned.options(), simulate::Simulate(run, artifacts.Within(context_))));
    planned.set_flow_step_ms(flow.step_ms());
    *planned.mutable_training() = flow.training();
    return absl::OkStatus();
  }

  absl::Status Explain() {
    const v1::PlannedLayout& winner = result_.layouts(0);
    std::vector<std::string> shares;
    for (const v1::TimeShare& share : winner.training().breakdown()) {
      const double percent = 100 * share.time_ms() / StepMs(winner);
      if (percent >= 1) shares.push_back(absl::StrFormat("%s %.0f%%", share.name(), percent));
    }
    result_.add_explanation(absl::StrCat("Its step is ", absl::StrJoin(shares, ", "), "."));

    // Analytical against analytical, with the best layout that makes the other choice.
    const auto same = [&](const Candidate& candidate) { return OptionsOf(candidate.layout) == winner.options(); };
    const Candidate& best = *std::ranges::find_if(candidates_, same);
    ASSIGN_OR_RETURN(const v1::PlannedLayout own, Describe(best, best.step));
    const std::pair<std::string_view, uint32_t Layout::*> choices[] = {
        {"tp", &Layout::tp}, {"pp", &Layout::pp}, {"cp", &Layout::cp}, {"ep", &Layout::ep}, {"zero", &Layout::zero}};
    for (const auto& [name, field] : choices) {
      const auto other =
          std::ranges::find_if(candidates_, [&](const Candidate& c) { return c.layout.*field != best.layout.*field; });
      if (other == candidates_.end()) continue;
      ASSIGN_OR_RETURN(const v1::PlannedLayout rival, Describe(*other, other->step));
      const auto excess = [&](const v1::TimeShare& share) {
        return share.time_ms() - TimeIn(own.training(), share.name());
      };
      const v1::TimeShare& cause = *std::ranges::max_element(rival.training().breakdown(), {}, excess);
      const double slower = 100 * (rival.analytical_step_ms() / own.analytical_step_ms() - 1);
      const std::string subject = absl::StrCat("With --", name, " ", other->layout.*field, ", the best layout is ");
      result_.add_explanation(slower < 0.05 ? subject + "no slower on the analytical network."
                                            : absl::StrFormat("%s%.1f%% slower, with %s more of %s time.", subject,
                                                              slower, FormatNanos(excess(cause) * 1e6), cause.name()));
    }
    return absl::OkStatus();
  }

  const v1::PlanRequest& request_;
  const Model model_;
  const Hardware hardware_;
  const JobContext& context_;
  std::unique_ptr<training::SizedCluster> cluster_;
  std::vector<Candidate> candidates_;
  v1::PlanResult result_;
};

}  // namespace

absl::StatusOr<v1::PlanResult> Plan(const v1::PlanRequest& request, const JobContext& context) {
  RETURN_IF_ERROR(training::CheckOnlyModelAndCluster(request.run()));
  v1::Layout fixed = request.run().model().layout();
  if (fixed.world() == 0) return BadInput("say how many GPUs there are, such as --gpus 1024");
  if (fixed.world() > cluster::kLargestWorld) return OverLimit("--gpus may be at most ", cluster::kLargestWorld);
  if (std::max(request.top(), request.confirm()) > kLargestTop)
    return OverLimit("--top and --confirm may be at most ", kLargestTop);
  Warnings warnings;
  ASSIGN_OR_RETURN(const Hardware hardware, training::HardwareOf(request.run(), context.files, warnings));
  ASSIGN_OR_RETURN(const Model model, training::ReadModel(request.run().model(), context.files, warnings));
  if (fixed.global_batch() == 0) {
    fixed.set_global_batch(UsualBatch(fixed, model));
    warnings.Add(absl::StrFormat("no --global-batch is given, so it is %d, for %.1f million tokens",
                                 fixed.global_batch(),
                                 fixed.global_batch() * static_cast<double>(model.sequence) / 1e6));
  }
  ASSIGN_OR_RETURN(v1::PlanResult result, Planner(request, model, hardware, context).Run(fixed));
  ASSIGN_OR_RETURN(const Layout winner, training::ResolveLayout(result.layouts(0).training().layout(), model));
  training::WarnOfChoices(fixed, model, winner, hardware, warnings);
  warnings.CopyTo(result);
  return result;
}

}  // namespace orrery::planning
