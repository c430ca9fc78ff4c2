#include "server/queue/schedule.h"

#include <algorithm>
#include <utility>

namespace orrery::server {

void Schedule::Add(Claim claim) {
  claim.reserved =
      std::min({claim.reserved > 0 ? claim.reserved : kUsualJobMemory, limits_.job_memory, limits_.memory});
  if (claim.runs_elsewhere) claim.reserved = 0;
  waiting_.push_back(std::move(claim));
}

bool Schedule::Withdraw(const std::string& id) {
  return std::erase_if(waiting_, [&](const Claim& claim) { return claim.id == id; }) > 0;
}

// The first of a lane, if that has a free place.
std::deque<Schedule::Claim>::iterator Schedule::NextIn(bool background) {
  const auto in_lane = [&](const Claim& claim) { return claim.in_background == background; };
  if (std::ranges::count_if(running_, in_lane, &Running::claim) >= limits_.workers) return waiting_.end();
  return std::ranges::find_if(waiting_, [&](const Claim& claim) { return in_lane(claim) && !claim.held; });
}

std::optional<std::string> Schedule::Start() {
  for (const bool background : {false, true}) {
    const auto next = NextIn(background);
    if (next == waiting_.end()) continue;
    const Bytes spare = background && charged() > 0 ? kUsualJobMemory : 0;
    // No later job passes one that waits for memory, or a large one might wait for ever.
    if (next->reserved > 0 && charged() + next->reserved + spare > limits_.memory) break;
    running_.push_back({std::move(*next)});
    waiting_.erase(next);
    return running_.back().claim.id;
  }
  return std::nullopt;
}

// Picks those that must leave if `kept` is set aside first.
std::vector<std::string> Schedule::PickLeavers(Bytes kept) {
  std::vector<std::string> leavers;
  for (const bool yielding : {false, true}) {
    for (Running& job : running_) {
      if (job.yields() != yielding || job.leaving || job.claim.runs_elsewhere) continue;
      job.leaving = kept > 0 && kept + job.charge() > limits_.memory;
      if (job.leaving) {
        leavers.push_back(job.claim.id);
      } else {
        kept += job.charge();
      }
    }
  }
  return leavers;
}

std::vector<std::string> Schedule::Charge(const std::string& id, Bytes used) {
  // The use of a process that is being killed says nothing about its need.
  if (Running& job = *FindRunning(id); !job.leaving) job.used = used;
  return PickLeavers(0);
}

std::vector<std::string> Schedule::MakeRoom() {
  const auto next = NextIn(/*background=*/false);
  if (next == waiting_.end()) return {};
  Bytes others = 0;
  for (const Running& job : running_) others += job.yields() ? 0 : job.charge();
  if (others + next->reserved > limits_.memory) return {};
  return PickLeavers(next->reserved);
}

void Schedule::Finish(const std::string& id) { running_.erase(FindRunning(id)); }

void Schedule::PutBack(const std::string& id) {
  Running& job = *FindRunning(id);
  // It was probably still growing.
  if (job.used > job.claim.reserved) job.claim.reserved = std::min({2 * job.used, limits_.job_memory, limits_.memory});
  ++job.claim.fruitless_attempts;
  waiting_.push_front(job.claim);
  Finish(id);
}

void Schedule::SetHeld(const std::string& id, bool held) {
  if (const auto claim = std::ranges::find(waiting_, id, &Claim::id); claim != waiting_.end()) claim->held = held;
}

Bytes Schedule::charged() const {
  Bytes sum = 0;
  for (const Running& job : running_) sum += job.charge();
  return sum;
}

std::vector<Schedule::Running>::iterator Schedule::FindRunning(const std::string& id) {
  return std::ranges::find_if(running_, [&](const Running& job) { return job.claim.id == id; });
}

}  // namespace orrery::server
