#include "engine/cluster/traffic/traffic.h"

#include <algorithm>
#include <utility>

namespace orrery::cluster {
namespace {

constexpr size_t kMostEntriesKept = size_t{1} << 20;  // 80 MB
constexpr size_t kMostLogsWithOneStart = 32;

}  // namespace

bool BurstsRecur(const Scenario& scenario) {
  return scenario.backend != Backend::kPacket || !scenario.transport.HasFaults(*scenario.fabric);
}

Traffic::Traffic(const Scenario& scenario, Router& router, EventBudget& budget, ThreadPool& threads,
                 Ticket first_ticket, FinishedBursts& finished)
    : budget_(budget),
      finished_(finished),
      simulator_(scenario, router, budget, threads),
      shortcuts_(scenario.shortcuts && BurstsRecur(scenario)),
      next_ticket_(first_ticket) {}

void Traffic::Start(Nanos now, const Request& request) {
  if (!in_burst_) BeginBurst(now, request);
  const Nanos time = now - origin_;
  const Ticket ticket = next_ticket_++ - first_ticket_;
  if (ticket > UINT32_MAX) return budget_.Fail(OverLimit("more than 2^32 operations communicate without a pause"));
  Narrow(time, [&](const Entry& next) { return next.is_request && next.time == time && next.request == request; });
  if (!followed_.empty()) {
    ++position_;
    return;
  }
  if (!budget_.status().ok()) return;
  simulator_.Start(time, ticket, request);
  Record({.time = time, .is_request = true, .request = request});
}

Nanos Traffic::NextTime() const {
  Nanos time = simulator_.NextTime();
  for (const Log* log : followed_) time = std::min(time, log->entries[position_].time);
  return time == kNever ? kNever : origin_ + time;
}

std::span<const Completion> Traffic::Advance(Nanos now) {
  const Nanos time = now - origin_;
  Narrow(time, [&](const Entry& next) { return !next.is_request || next.time > time; });
  completions_.clear();
  if (followed_.empty()) {
    SimulateCompletions(time);
  } else {
    ReadCompletions(time);
  }
  for (Completion& completion : completions_) {
    completion = {completion.ticket + first_ticket_, completion.cause + first_ticket_};
  }
  return completions_;
}

void Traffic::BeginBurst(Nanos now, const Request& first) {
  in_burst_ = true;
  origin_ = now;
  simulator_.SetOrigin(now);
  first_ticket_ = next_ticket_;
  position_ = 0;
  recorded_.clear();
  recording_ = shortcuts_;
  const auto logs = logs_by_first_request_.find(first);
  if (logs == logs_by_first_request_.end()) return;
  for (const std::unique_ptr<Log>& log : logs->second) followed_.push_back(log.get());
  recording_ = followed_.size() < kMostLogsWithOneStart;
}

void Traffic::EndBurst(const TrafficTotals& totals) {
  for (const auto [link, bytes] : totals.links) {
    if (link >= finished_.bytes_by_link.size()) finished_.bytes_by_link.resize(link + 1);
    finished_.bytes_by_link[link] += bytes;
  }
  if (totals.packets) finished_.packets->Append(*totals.packets, origin_);
  finished_.flow_doubts.Add(totals.doubts);
  if (!finished_.convoy_rank) finished_.convoy_rank = totals.convoy_rank;
  finished_.lifted_limits += totals.lifted_limits;
  followed_.clear();
  in_burst_ = false;
}

template <typename Test>
void Traffic::Narrow(Nanos time, Test test) {
  if (followed_.empty()) return;
  const Log& any = *followed_.front();
  std::erase_if(followed_, [&](const Log* log) { return !test(log->entries[position_]); });
  if (followed_.empty()) CatchUp(std::span(any.entries).first(position_), time);
}

void Traffic::CatchUp(std::span<const Entry> entries, Nanos time) {
  Ticket ticket = 0;
  for (const Entry& entry : entries) {
    SimulateBefore(entry.is_request ? entry.time : entry.time + 1);
    if (!budget_.status().ok()) return;
    if (entry.is_request) simulator_.Start(entry.time, ticket++, entry.request);
    Record(entry);
  }
  SimulateBefore(time);
}

void Traffic::SimulateBefore(Nanos time) {
  std::vector<Completion> reported_already;
  while (simulator_.NextTime() < time && budget_.status().ok()) simulator_.Step(reported_already);
}

void Traffic::ReadCompletions(Nanos time) {
  // Logs that agree on every request so far agree on what follows from them.
  const Log& log = *followed_.front();
  for (; position_ < log.entries.size(); ++position_) {
    const Entry& entry = log.entries[position_];
    if (entry.is_request || entry.time != time) return;
    completions_.push_back(entry.completion);
  }
  ++finished_.reused;
  EndBurst(log.totals);
}

void Traffic::SimulateCompletions(Nanos time) {
  if (simulator_.NextTime() != time || !budget_.status().ok()) return;
  simulator_.Step(completions_);
  for (const Completion& completion : completions_)
    Record({.time = time, .is_request = false, .completion = completion});
  if (!simulator_.over()) return;
  TrafficTotals totals = simulator_.Restart();
  EndBurst(totals);
  if (!recording_) return;
  finished_.entries_kept += recorded_.size() + totals.links.size() / (sizeof(Entry) / sizeof(LinkTraffic));
  if (totals.packets) finished_.entries_kept += totals.packets->Footprint() / sizeof(Entry);
  logs_by_first_request_[recorded_.front().request].push_back(std::make_unique<Log>(Log{recorded_, std::move(totals)}));
}

void Traffic::Record(const Entry& entry) {
  recording_ = recording_ && finished_.entries_kept + recorded_.size() < kMostEntriesKept;
  if (recording_) recorded_.push_back(entry);
}

}  // namespace orrery::cluster
