// Tells apart the ranks of a file into which a tool has merged several traces.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/trace/event.h"

namespace orrery::trace {

// Sees every event of a file once. If that shows several ranks, it then sorts the events on a second reading.
class Processes {
 public:
  void See(const Event& event);

  // The ranks of a merged file, ascending; empty for a plain one. Fails if its GPUs cannot be matched with them.
  absl::StatusOr<std::vector<Rank>> Settle();

  // Nothing for an event that belongs to no rank.
  std::optional<Rank> RankOf(const Event& event) const;

 private:
  struct Process {
    std::optional<Rank> rank;
    bool computes = false;  // a GPU
    bool steps = false;     // a host that runs a model
  };

  std::map<std::string, Process, std::less<>> processes_;
  std::string last_name_;
  Process* last_ = nullptr;
  std::vector<Rank> stated_;
};

}  // namespace orrery::trace
