#include "engine/trace/processes.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery::trace {
namespace {

constexpr size_t kMostProcesses = 16'384;

std::optional<Rank> StatedRank(const Event& event) {
  const int64_t rank = event.rank.empty() ? -1 : ParseInteger(event.rank).value_or(-1);
  return rank >= 0 && rank < cluster::kLargestWorld ? std::optional<Rank>(rank) : std::nullopt;
}

}  // namespace

void Processes::See(const Event& event) {
  if (event.phase != "X" || processes_.size() > kMostProcesses) return;
  if (last_ == nullptr || event.process != last_name_) {
    last_name_ = event.process;
    last_ = &processes_[last_name_];
  }
  last_->computes |= absl::EqualsIgnoreCase(event.category, "kernel");
  const bool on_host = event.category != "gpu_user_annotation";
  last_->steps |= on_host && (event.name.starts_with("ProfilerStep#") || event.name == "record_param_comms" ||
                              event.name.starts_with("c10d::"));
  const std::optional<Rank> rank = StatedRank(event);
  if (!rank || last_->rank == rank) return;
  last_->rank = rank;
  const auto place = std::ranges::lower_bound(stated_, *rank);
  if (place == stated_.end() || *place != *rank) stated_.insert(place, *rank);
}

absl::StatusOr<std::vector<Rank>> Processes::Settle() {
  if (stated_.size() > 1) return stated_;
  using Numbered = std::pair<int64_t, Process*>;
  std::vector<Numbered> hosts;
  std::vector<Numbered> gpus;
  for (auto& [name, process] : processes_) {
    if (process.steps) hosts.emplace_back(ParseInteger(name).value_or(0), &process);
    if (process.computes && !process.steps) gpus.emplace_back(ParseInteger(name).value_or(0), &process);
  }
  std::vector<Rank> ranks;
  if (hosts.size() < 2) return ranks;
  if (!gpus.empty() && gpus.size() != hosts.size()) {
    return BadInput("merges the traces of ", hosts.size(), " processes with ", Counted(gpus.size(), "GPU"),
                    ", and its events state no rank; pass the ranks' own files");
  }
  // A launcher starts its ranks in order, and each takes the GPU of its number.
  for (std::vector<Numbered>* list : {&hosts, &gpus}) {
    std::ranges::stable_sort(*list, {}, &Numbered::first);
    for (Rank rank = 0; rank < list->size(); ++rank) (*list)[rank].second->rank = rank;
  }
  stated_.clear();
  for (Rank rank = 0; rank < hosts.size(); ++rank) ranks.push_back(rank);
  return ranks;
}

std::optional<Rank> Processes::RankOf(const Event& event) const {
  if (const std::optional<Rank> rank = StatedRank(event); rank && !stated_.empty()) return rank;
  const auto found = processes_.find(event.process);
  return found == processes_.end() ? std::nullopt : found->second.rank;
}

}  // namespace orrery::trace
