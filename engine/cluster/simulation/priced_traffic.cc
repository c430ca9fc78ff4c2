#include "engine/cluster/simulation/priced_traffic.h"

#include <algorithm>

#include "base/status.h"

namespace orrery::cluster {
namespace {

// A stream runs one operation at a time.
bool HasConcurrentExchanges(const Graph& graph) {
  std::optional<StreamId> only;
  for (const Op& op : graph.ops()) {
    if (!op.is_exchange()) continue;
    if (only && (op.stream != only || op.stream == kNoStream)) return true;
    only = op.stream;
  }
  return false;
}

}  // namespace

PricedTraffic::PricedTraffic(const CollectiveModel& model, const Workload& workload)
    : model_(model), workload_(workload), can_overlap_(std::ranges::any_of(workload.graphs, HasConcurrentExchanges)) {}

absl::Status PricedTraffic::Join(Party party, CollectiveLedger::Instance& instance, End end) {
  const auto [entry, is_first] = joined_.try_emplace(&instance);
  if (is_first) transfers_[entry->second = transfers_.Acquire()] = {};
  const uint32_t id = entry->second;
  transfers_[id].slots.push_back(party.slot);
  CollectiveOutcome& times = instance.times;
  const std::span<const Rank> members = workload_.groups[times.group].members;
  if (transfers_[id].slots.size() < members.size()) return absl::OkStatus();

  joined_.erase(entry);
  ASSIGN_OR_RETURN(const Cost cost, model_.CollectiveCost(*times.op, times.group, members.first(times.members)));
  times.choice = cost.choice;
  transfers_[id].cause = instance.latest_arrival;
  Start(id, times.last_start, cost, members, end);
  return absl::OkStatus();
}

absl::Status PricedTraffic::Post(Party party, const Op& op, Nanos now, const CriticalPath& path, End end) {
  const Rank rank = party.at.rank;
  const Rank peer = workload_.ranks[rank].peers[op.role];
  Posted mine{party, op.kind == OpKind::kSend};
  if (mine.is_send) {
    ASSIGN_OR_RETURN(const Cost cost, model_.SendCost(op, rank, peer));
    mine.transfer = transfers_.Acquire();
    transfers_[mine.transfer] = {.slots = {party.slot}, .cause = path, .lacks_receive = true};
    Start(mine.transfer, now, cost, {&rank, 1}, end);
  }
  const auto waiting = posted_.try_emplace({mine.is_send ? rank : peer, mine.is_send ? peer : rank, op.tag}).first;
  std::deque<Posted>& others = waiting->second;
  if (others.empty() || others.front().is_send == mine.is_send) {
    others.push_back(mine);
    return absl::OkStatus();
  }
  const uint32_t id = (mine.is_send ? mine : others.front()).transfer;
  transfers_[id].slots.push_back((mine.is_send ? others.front() : mine).party.slot);
  transfers_[id].lacks_receive = false;
  others.pop_front();
  if (others.empty()) posted_.erase(waiting);
  if (transfers_[id].parts_left == 0) Announce(id, now, end);
  return absl::OkStatus();
}

void PricedTraffic::Start(uint32_t id, Nanos now, const Cost& cost, std::span<const Rank> senders, End end) {
  Transfer& transfer = transfers_[id];
  transfer.end = now + std::clamp<Nanos>(cost.time, 1, kEndOfTime);
  transfer.tail = cost.tail;
  if (can_overlap_ && cost.choice.channels > 0) {
    if (!ports_) ports_.emplace(workload_.world());
    for (const Rank rank : senders) transfer.parts_left += ports_->Start(now, rank, cost, id);
  }
  if (transfer.parts_left == 0) Announce(id, now, end);
}

void PricedTraffic::Advance(Nanos now, End end) {
  ended_.clear();
  ports_->Advance(now, ended_);
  for (const uint32_t id : ended_) {
    Transfer& transfer = transfers_[id];
    if (--transfer.parts_left > 0) continue;
    transfer.end = std::max(transfer.end, now + transfer.tail);
    Announce(id, now, end);
  }
}

void PricedTraffic::Announce(uint32_t id, Nanos now, End end) {
  Transfer& transfer = transfers_[id];
  for (const uint32_t slot : transfer.slots) end(slot, std::max(transfer.end, now), transfer.cause);
  transfer.slots.clear();
  if (!transfer.lacks_receive) transfers_.Release(id);
}

std::vector<RankOp> PricedTraffic::Unmatched() const {
  std::vector<RankOp> unmatched;
  for (const auto& [key, waiting] : posted_) {
    for (const Posted& posted : waiting) unmatched.push_back(posted.party.at);
  }
  return unmatched;
}

}  // namespace orrery::cluster
