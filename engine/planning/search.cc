// Three estimates of a step, each a lower bound of the next and far quicker: the kernels of the busiest stage, the
// schedule on a clock, and the simulation. A layout moves on to the next only while it could still be the best, so what
// is listed first does not depend on how much is listed.
#include "engine/planning/search.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "engine/core/discarded_artifacts.h"
#include "engine/core/parallel.h"
#include "engine/planning/candidates.h"
#include "engine/simulate/simulate.h"
#include "engine/training/launch.h"
#include "engine/training/layout_text.h"
#include "engine/training/memory.h"
#include "engine/training/pricing.h"
#include "engine/training/schedule.h"

namespace orrery::planning {
namespace {

using training::Layout;

// Layouts move on in rounds of fixed sizes, so that the result does not depend on the number of threads.
constexpr size_t kClockedInRound = 64;
constexpr size_t kSimulatedInRound = 2;
// A division's further layouts differ from these by little.
constexpr int kSimulatedInDivision = 3;

enum class Estimate : uint8_t { kKernels, kClock, kSimulation };

struct Candidate {
  Layout layout;
  double fullness = 0;  // its memory over what is usable
  Estimate estimate = Estimate::kKernels;
  double step_ms = 0;
  std::unique_ptr<v1::PlannedLayout> simulated;
};

using Division = std::array<uint32_t, 4>;
using Filter = std::function<bool(const Layout&)>;

Division DivisionOf(const Layout& layout) { return {layout.tp, layout.cp, layout.pp, layout.ep}; }

// A stage runs all its micro-batches, after the first has come through the earlier stages.
double KernelBoundMs(const training::Blocks& blocks, const Layout& layout) {
  const auto least = [](const training::Sequence& sequence) {
    training::Sequence timed = sequence;
    timed.Retime();
    return std::array{timed.busy, timed.launch};
  };
  std::vector<std::array<Nanos, 2>> by_kind;  // forward, and both ways
  for (const training::Block& block : blocks.kinds) {
    const auto [forward, forward_launch] = least(block.work.forward);
    const auto [backward, backward_launch] = least(block.work.backward);
    by_kind.push_back(
        {std::max(forward, forward_launch), std::max(forward + backward, forward_launch + backward_launch)});
  }
  double bound = 0;
  double before = 0;
  for (uint32_t stage = 0; stage < layout.pp; ++stage) {
    double own = 0;
    for (uint32_t turn = 0; turn < layout.interleave; ++turn) {
      for (const uint16_t kind : blocks.chunks[layout.ChunkOn(stage, turn)])
        own += static_cast<double>(by_kind[kind][1]);
    }
    bound = std::max(bound, before + own * layout.micro_batches);
    for (const uint16_t kind : blocks.chunks[stage]) before += static_cast<double>(by_kind[kind][0]);
  }
  return bound / 1e6;
}

double TimeIn(const v1::TrainingFigures& figures, std::string_view name) {
  const auto found = std::ranges::find(figures.breakdown(), name, &v1::TimeShare::name);
  return found == figures.breakdown().end() ? 0 : found->time_ms();
}

class Searcher {
 public:
  Searcher(const v1::SimulateRequest& run, const training::Setup& setup, const JobContext& context)
      : run_(run),
        setup_(setup),
        context_(context),
        quiet_{
            .files = context.files, .artifacts = context.artifacts, .stop = context.stop, .threads = context.threads} {}

  absl::StatusOr<v1::PlanResult> Run(const SearchOptions& options, Warnings& warnings) {
    v1::Layout fixed = run_.model().layout();
    ChooseWhatRuns(setup_.model, setup_.framework, fixed, warnings);
    ASSIGN_OR_RETURN(std::vector<Layout> layouts, Candidates(fixed, setup_));
    for (Layout& layout : layouts) candidates_.push_back({std::move(layout)});
    v1::PlanResult result;
    result.set_searched(static_cast<uint32_t>(candidates_.size()));
    RETURN_IF_ERROR(KeepThoseThatFit(options.memory_margin));
    result.set_fitting(static_cast<uint32_t>(candidates_.size()));
    ASSIGN_OR_RETURN(cluster_, training::SizedCluster::Create(setup_.hardware, fixed.world()));

    // Only the best of each way to divide the GPUs, or the list would hold one layout ten times with small changes.
    std::set<Division> listed;
    const Candidate* winner = nullptr;
    while (result.layouts_size() < options.top) {
      context_.progress("simulating", static_cast<double>(result.layouts_size()) / options.top);
      ASSIGN_OR_RETURN(const Candidate* best, Best([&](const Layout& l) { return !listed.contains(DivisionOf(l)); }));
      if (best == nullptr) break;
      if (winner == nullptr) winner = best;
      listed.insert(DivisionOf(best->layout));
      *result.add_layouts() = *best->simulated;
    }
    RETURN_IF_ERROR(Explain(*winner, result));
    const training::Recipe recipe = setup_.With(winner->layout);
    ASSIGN_OR_RETURN(const training::Blocks blocks, MakeBlocks(recipe));
    WarnOfChoices(run_.model(), recipe, blocks, warnings);
    if (const std::string_view lacking = Unsupported(recipe); !lacking.empty())
      warnings.Add(setup_.framework.name, " cannot run ", lacking, ", so there is nothing to launch it with");
    return result;
  }

 private:
  std::string Options(const Layout& layout) const { return OptionsOf(layout, setup_.model, setup_.framework); }

  absl::Status KeepThoseThatFit(double margin) {
    RETURN_IF_ERROR(ParallelFor(context_, "sizing", std::ssize(candidates_), [&](int64_t i) -> absl::Status {
      Candidate& candidate = candidates_[i];
      const training::Recipe recipe = setup_.With(candidate.layout);
      ASSIGN_OR_RETURN(const training::Blocks blocks, MakeBlocks(recipe));
      candidate.fullness = PeakOf(MemoryOf(recipe, blocks)) / std::max(UsableMemory(recipe), 1.0);
      if (candidate.fullness <= 1 - margin) candidate.step_ms = KernelBoundMs(blocks, candidate.layout);
      return absl::OkStatus();
    }));
    const Candidate& leanest = *std::ranges::min_element(candidates_, {}, &Candidate::fullness);
    if (leanest.fullness > 1 - margin) {
      const double usable = std::max(UsableMemory(setup_.With(leanest.layout)), 1.0);
      return BadInput("no layout fits: the leanest (", Options(leanest.layout), ") needs ",
                      FormatBytes(leanest.fullness * usable), ", and within `memory_margin` a GPU has ",
                      FormatBytes((1 - margin) * usable), "; use more GPUs or a shorter `sequence_length`");
    }
    std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.fullness > 1 - margin; });
    return absl::OkStatus();
  }

  // Null if `wanted` takes none.
  absl::StatusOr<const Candidate*> Best(const Filter& wanted) {
    std::vector<Candidate*> open;
    for (Candidate& candidate : candidates_) {
      if (wanted(candidate.layout)) open.push_back(&candidate);
    }
    // Of equals, the simplest.
    const auto rank = [](const Candidate* candidate) { return std::pair(candidate->step_ms, candidate); };
    std::map<Division, int> tried;
    for (const Candidate* candidate : open) tried[DivisionOf(candidate->layout)] += candidate->simulated ? 1 : 0;
    while (true) {
      std::erase_if(open, [&](const Candidate* candidate) {
        return !candidate->simulated && tried[DivisionOf(candidate->layout)] >= kSimulatedInDivision;
      });
      if (open.empty()) return nullptr;
      const std::span<Candidate*> first = std::span(open).first(std::min(open.size(), kClockedInRound));
      std::ranges::partial_sort(open, open.begin() + std::ssize(first), {}, rank);
      const Estimate estimate = first[0]->estimate;
      if (estimate == Estimate::kSimulation) return first[0];
      std::vector<Candidate*> round;
      for (Candidate* candidate : first) {
        if (candidate->simulated) break;
        if (candidate->estimate != estimate) continue;
        if (estimate == Estimate::kClock &&
            (round.size() == kSimulatedInRound || ++tried[DivisionOf(candidate->layout)] > kSimulatedInDivision)) {
          break;
        }
        round.push_back(candidate);
      }
      RETURN_IF_ERROR(ParallelFor(quiet_, "", std::ssize(round), [&](int64_t i) {
        return estimate == Estimate::kKernels ? Clock(*round[i]) : Simulate(*round[i]);
      }));
    }
  }

  absl::Status Clock(Candidate& candidate) const {
    const training::Recipe recipe = setup_.With(candidate.layout);
    ASSIGN_OR_RETURN(const training::Blocks blocks, MakeBlocks(recipe));
    ASSIGN_OR_RETURN(training::Program program, MakeProgram(recipe, blocks));
    ASSIGN_OR_RETURN(program, cluster_->Price(program));
    candidate.step_ms = static_cast<double>(StepTime(program)) / 1e6;
    candidate.estimate = Estimate::kClock;
    return absl::OkStatus();
  }

  absl::Status Simulate(Candidate& candidate) const {
    v1::SimulateRequest run = run_;
    Describe(candidate.layout, *run.mutable_model()->mutable_layout());
    auto planned = std::make_unique<v1::PlannedLayout>();
    planned->set_options(Options(candidate.layout));
    DiscardedArtifacts artifacts;
    ASSIGN_OR_RETURN(v1::SimulateResult result,
                     At(planned->options(), simulate::Simulate(run, artifacts.Within(context_))));
    planned->set_step_ms(result.step_ms());
    planned->set_analytical_step_ms(result.step_ms());
    planned->mutable_training()->Swap(result.mutable_training());
    planned->mutable_prediction()->Swap(result.mutable_prediction());
    if (result.has_run()) *planned->mutable_run() = result.run();
    planned->set_memory_headroom(1 - candidate.fullness);
    if (const training::Recipe recipe = setup_.With(candidate.layout); Unsupported(recipe).empty()) {
      planned->set_launch(LaunchOf(recipe));
      for (const std::string& variable : EnvironmentOf(recipe)) planned->add_launch_environment(variable);
    }
    candidate.step_ms = result.step_ms();
    candidate.estimate = Estimate::kSimulation;
    candidate.simulated = std::move(planned);
    return absl::OkStatus();
  }

  // Against the best layout that makes each other choice.
  absl::Status Explain(const Candidate& winner, v1::PlanResult& result) {
    const v1::TrainingFigures& own = winner.simulated->training();
    std::vector<std::string> shares;
    for (const v1::TimeShare& share : own.breakdown()) {
      const double percent = 100 * share.time_ms() / winner.step_ms;
      if (percent >= 1) shares.push_back(absl::StrFormat("%s %.0f%%", share.name(), percent));
    }
    result.add_explanation(absl::StrCat("Its step is ", absl::StrJoin(shares, ", "), "."));
    const std::pair<std::string_view, uint32_t Layout::*> choices[] = {
        {"tp", &Layout::tp}, {"pp", &Layout::pp}, {"cp", &Layout::cp}, {"ep", &Layout::ep}, {"zero", &Layout::zero}};
    for (const auto& [name, field] : choices) {
      ASSIGN_OR_RETURN(const Candidate* rival, Best([&](const Layout& l) { return l.*field != winner.layout.*field; }));
      if (rival == nullptr) continue;
      const auto excess = [&](const v1::TimeShare& share) { return share.time_ms() - TimeIn(own, share.name()); };
      const v1::TimeShare& cause = *std::ranges::max_element(rival->simulated->training().breakdown(), {}, excess);
      const double slower = 100 * (rival->step_ms / winner.step_ms - 1);
      const std::string subject = absl::StrCat("With --", name, " ", rival->layout.*field, ", the best layout is ");
      result.add_explanation(slower < 0.05 ? subject + "no slower."
                                           : absl::StrFormat("%s%.1f%% slower, with %s more of %s time.", subject,
                                                             slower, FormatMillis(excess(cause)), cause.name()));
    }
    return absl::OkStatus();
  }

  const v1::SimulateRequest& run_;
  const training::Setup& setup_;
  const JobContext& context_;
  const JobContext quiet_;
  std::unique_ptr<training::SizedCluster> cluster_;
  std::vector<Candidate> candidates_;
};

}  // namespace

absl::StatusOr<v1::PlanResult> Search(const v1::SimulateRequest& run, const training::Setup& setup,
                                      const SearchOptions& options, const JobContext& context, Warnings& warnings) {
  return Searcher(run, setup, context).Run(options, warnings);
}

}  // namespace orrery::planning
