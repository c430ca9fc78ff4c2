#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/trace/event.h"
#include "engine/trace/trace.h"

namespace orrery::trace {

// Sorts events into a Trace as they stream by, and drops those that do not bear on time. Not thread-safe.
class Collector {
 public:
  explicit Collector(Trace& trace) : trace_(trace) {}

  void Add(const Event& event);

  // Puts the lists in order and joins each activity to its launch.
  void Finish();

  size_t kept() const;

 private:
  // Numbers distinct pieces of text. Consecutive events mostly repeat theirs.
  class Numbering {
   public:
    uint32_t Of(std::string_view text);
    uint32_t size() const { return numbers_.size(); }

   private:
    absl::flat_hash_map<std::string, uint32_t> numbers_;
    std::string last_text_;
    uint32_t last_number_ = kNone;
  };

  NameId Intern(std::string_view name);
  uint32_t StreamOf(const Event& event, std::string_view stream);
  uint32_t Keep(CommFacts facts);

  void AddActivity(const Event& event, Interval time, bool kernel);
  void AddCall(const Event& event, Interval time);
  void AddSync(const Event& event);
  void AddHostEvent(const Event& event, Interval time);
  void DropUntimed();
  void SeparateOverlaps();

  Trace& trace_;
  Numbering names_;
  Numbering threads_;
  Numbering streams_;
  std::string stream_key_;
  std::vector<std::optional<CallKind>> call_kinds_;  // by name; empty for a call that is not kept
  std::vector<bool> communicates_;                   // by name, if it is a kernel's
};

}  // namespace orrery::trace
