#include "engine/cluster/nccl/cohort.h"

#include <algorithm>
#include <map>

#include "absl/log/absl_check.h"
#include "base/status.h"

namespace orrery::cluster::nccl {

absl::StatusOr<Timing> Cohort::Time(size_t group, Function function, Bytes size) {
  ABSL_CHECK(group < groups_.size());
  ASSIGN_OR_RETURN(Profiles* const profiles, ProfilesOf(function));
  const std::pair key(profiles->by_group[group], size);
  if (const auto known = profiles->timings.find(key); known != profiles->timings.end()) return known->second;
  ASSIGN_OR_RETURN(const Timing timing, Tune(function, static_cast<double>(size), profiles->distinct[key.first],
                                             meter_.domain().wiring, settings_));
  return profiles->timings[key] = timing;
}

absl::StatusOr<Timing> Cohort::Slowest(size_t begin, size_t end, Function function, Bytes size) {
  ASSIGN_OR_RETURN(Timing slowest, Time(begin, function, size));
  const Profiles& profiles = profiles_[static_cast<size_t>(function)];
  if (profiles.distinct.size() == 1) return slowest;
  std::vector<bool> seen(profiles.distinct.size());
  for (size_t group = begin; group < end; ++group) {
    if (seen[profiles.by_group[group]]) continue;
    seen[profiles.by_group[group]] = true;
    ASSIGN_OR_RETURN(const Timing timing, Time(group, function, size));
    if (timing.transfer_ns + timing.tail_ns > slowest.transfer_ns + slowest.tail_ns) slowest = timing;
  }
  return slowest;
}

absl::StatusOr<Cohort::Profiles*> Cohort::ProfilesOf(Function function) {
  Profiles& profiles = profiles_[static_cast<size_t>(function)];
  if (!profiles.by_group.empty()) return &profiles;
  const auto can_run = [&](size_t algorithm, const Communicator& group) {
    return CanRun(static_cast<Algorithm>(algorithm), function, group.shape(), group.wiring(), settings_);
  };

  std::array<std::vector<Load>, kAlgorithmNames.size()> loads;
  for (size_t algorithm = 0; algorithm < loads.size(); ++algorithm) {
    std::vector<const Communicator*> able;
    for (const Communicator& group : groups_) {
      if (can_run(algorithm, group)) able.push_back(&group);
    }
    ASSIGN_OR_RETURN(loads[algorithm], meter_.Measure(able, function, static_cast<Algorithm>(algorithm)));
  }

  std::array<size_t, kAlgorithmNames.size()> taken{};
  std::map<Profile, uint32_t> numbers;
  for (const Communicator& group : groups_) {
    Profile profile{.shape = group.shape()};
    for (size_t algorithm = 0; algorithm < loads.size(); ++algorithm) {
      if (can_run(algorithm, group)) profile.loads[algorithm] = loads[algorithm][taken[algorithm]++];
    }
    const auto [entry, is_new] = numbers.try_emplace(profile, static_cast<uint32_t>(numbers.size()));
    if (is_new) profiles.distinct.push_back(profile);
    profiles.by_group.push_back(entry->second);
  }
  return &profiles;
}

}  // namespace orrery::cluster::nccl
