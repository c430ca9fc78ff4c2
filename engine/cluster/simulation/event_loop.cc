#include "engine/cluster/simulation/event_loop.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/cluster/simulation/collective_ledger.h"
#include "engine/cluster/simulation/limits.h"
#include "engine/cluster/simulation/network_warnings.h"
#include "engine/cluster/simulation/op_timing.h"
#include "engine/cluster/simulation/priced_traffic.h"
#include "engine/cluster/simulation/rank_meter.h"
#include "engine/cluster/simulation/rank_scheduler.h"
#include "engine/cluster/simulation/stall_report.h"
#include "engine/cluster/traffic/fabric_traffic.h"

namespace orrery::cluster {
namespace {

class Simulation {
 public:
  Simulation(const Scenario& scenario, const Interconnect& interconnect, const SimulationOptions& options,
             Warnings& warnings)
      : scenario_(scenario),
        workload_(scenario.workload),
        options_(options),
        interconnect_(interconnect),
        warnings_(warnings),
        budget_(options.max_events, options.stop),
        timing_(scenario),
        planner_(scenario, interconnect.nccl.get()),
        ledger_(scenario, planner_, outcome_.collectives),
        replayed_ledger_(scenario, planner_, outcome_.collectives),
        indexes_(workload_.graphs.begin(), workload_.graphs.end()),
        meters_(workload_.world()),
        traced_(workload_.world()) {
    schedulers_.reserve(workload_.world());
    running_.Reserve(workload_.world());
    for (const RankBinding& binding : workload_.ranks) {
      schedulers_.emplace_back(indexes_[binding.graph]);
      op_count_ += workload_.graphs[binding.graph].ops().size();
    }
    for (const Rank rank : options.traced_ranks) traced_[rank] = true;
    if (interconnect.model != nullptr) {
      priced_.emplace(*interconnect.model, workload_);
    } else {
      traffic_.emplace(scenario, *interconnect.router, budget_, options.threads);
    }
  }

  absl::StatusOr<Outcome> Run() && {
    RETURN_IF_ERROR(CheckLimits(scenario_, interconnect_, budget_.limit()));
    for (Rank rank = 0; rank < workload_.world(); ++rank) StartReady(rank);
    while (budget_.status().ok() && (Step() || Overtake())) ReportProgress();
    RETURN_IF_ERROR(budget_.status());
    if (ops_finished_ < op_count_ || !by_ticket_.empty() || !ledger_.Unfinished().empty() ||
        (priced_ && !priced_->Unmatched().empty())) {
      return StallReport(workload_, ledger_, schedulers_, UnmatchedMessages());
    }
    Conclude();
    return std::move(outcome_);
  }

 private:
  struct Running {
    Rank rank = 0;
    OpIndex op = 0;
    Nanos start = 0;
    CollectiveLedger::Instance* instance = nullptr;
    CriticalPath path;
    uint8_t completions_left = 0;  // a send is kept for the receive that it causes
  };

  const Op& OpAt(Rank rank, OpIndex index) const { return schedulers_[rank].graph().ops()[index]; }
  Nanos now() const { return local_ends_.now(); }

  // Moves on to the next instant; false if there is none.
  bool Step() {
    const Nanos next = std::min(local_ends_.NextTime(), priced_ ? priced_->NextTime() : traffic_->NextTime());
    if (next == kNever) return false;
    if (next >= kEndOfTime) {
      budget_.Fail(TooLong());
    } else if (next == local_ends_.NextTime()) {
      local_ends_.AdvanceTo(next);
      for (uint32_t slot = 0; local_ends_.PopDue(slot) && budget_.Spend();) {
        Finish(slot, running_[slot].path);
        running_.Release(slot);
      }
    } else if (priced_) {
      priced_->Advance(next, std::bind_front(&Simulation::EndAt, this));
    } else {
      for (const Completion& completion : traffic_->Advance(next)) {
        local_ends_.AdvanceTo(next);
        if (budget_.Spend()) Complete(completion);
      }
    }
    return true;
  }

  void StartReady(Rank rank) {
    schedulers_[rank].StartReady([&](OpIndex op) { return TryStart(rank, op); });
  }

  bool TryStart(Rank rank, OpIndex index) {
    const Op& op = OpAt(rank, index);
    const bool local = timing_.IsLocal(op);
    CollectiveLedger::Instance* instance = nullptr;
    if (op.kind == OpKind::kCollective) {
      const GroupId group = workload_.ranks[rank].groups[op.role];
      // Independent collectives may become ready in another order here than elsewhere; the first rank sets it.
      const CollectiveLedger::Instance* awaited = local ? nullptr : ledger_.Awaited(group, rank);
      if (awaited != nullptr && !ledger_.Agree(*awaited->times.op, op)) {
        if (!first_put_off_) first_put_off_ = {rank, index};
        return false;
      }
      instance = &(local ? replayed_ledger_ : ledger_).Join(group, rank, op, now());
      instance->latest_arrival = meters_[rank].path();
    }
    const uint32_t slot = running_.Acquire();
    running_[slot] = {
        rank, index, now(), instance, meters_[rank].path(), static_cast<uint8_t>(op.kind == OpKind::kSend ? 2 : 1)};
    meters_[rank].Start(op, now());
    if (local) {
      local_ends_.Push(timing_.End(rank, op, now()), slot);
    } else {
      budget_.Fail(priced_ ? CommunicateAtCost(slot) : Communicate(slot));
    }
    return true;
  }

  absl::Status CommunicateAtCost(uint32_t slot) {
    const Running& running = running_[slot];
    const PricedTraffic::Party party{slot, {running.rank, running.op}};
    const Op& op = OpAt(running.rank, running.op);
    const auto end = std::bind_front(&Simulation::EndAt, this);
    const absl::Status status = running.instance != nullptr ? priced_->Join(party, *running.instance, end)
                                                            : priced_->Post(party, op, now(), running.path, end);
    return status.ok() ? status : At(PlaceOf(workload_, running.rank, op), status);
  }

  void EndAt(uint32_t slot, Nanos time, const CriticalPath& cause) {
    if (cause.end() > running_[slot].path.end()) running_[slot].path = cause;
    local_ends_.Push(time, slot);
  }

  absl::Status Communicate(uint32_t slot) {
    const Rank rank = running_[slot].rank;
    const Op& op = OpAt(rank, running_[slot].op);
    Request request{.kind = op.kind, .rank = rank};
    uint32_t part = 0;
    if (CollectiveLedger::Instance* instance = running_[slot].instance) {
      part = traffic_->partition().OfGroup(instance->times.group);
      if (instance->joined == 1) {
        instance->first_ticket = traffic_->next_ticket(part);
        const absl::StatusOr<const Plan*> plan = planner_.PlanNext(instance->times.group, op);
        if (!plan.ok()) return At(PlaceOf(workload_, rank, op), plan.status());
        instance->plan = *plan;
        if (instance->plan->nccl) instance->times.choice = instance->plan->nccl->timing.choice;
      }
      request.plan = instance->plan;
      request.member = ledger_.MemberIndex(instance->times.group, rank);
      request.since_first = static_cast<uint32_t>(traffic_->next_ticket(part) - instance->first_ticket);
      request.priority = op.priority;
    } else {
      request.peer = workload_.ranks[rank].peers[op.role];
      request.tag = op.tag;
      request.bytes = op.bytes;
      if (op.kind == OpKind::kSend) {
        ASSIGN_OR_RETURN(request.plan, planner_.PlanSend(rank, op));
      }
      part = traffic_->partition().OfPair(rank, request.peer);
    }
    RETURN_IF_ERROR(budget_.status());
    by_ticket_[traffic_->next_ticket(part)] = slot;
    traffic_->Start(part, now(), request);
    return absl::OkStatus();
  }

  void Complete(const Completion& completion) {
    const uint32_t slot = by_ticket_.at(completion.ticket);
    const Running& running = running_[slot];
    const CriticalPath& theirs =
        running.instance != nullptr ? running.instance->latest_arrival : running_[by_ticket_.at(completion.cause)].path;
    Finish(slot, theirs.end() > running.path.end() ? theirs : running.path);
    Retire(completion.ticket);
    if (completion.cause != completion.ticket) Retire(completion.cause);
  }

  void Retire(Ticket ticket) {
    const auto entry = by_ticket_.find(ticket);
    if (--running_[entry->second].completions_left > 0) return;
    running_.Release(entry->second);
    by_ticket_.erase(entry);
  }

  // `path` leads to the last thing that the operation waited for.
  void Finish(uint32_t slot, const CriticalPath& path) {
    const Running& running = running_[slot];
    const Rank rank = running.rank;
    const Op& op = OpAt(rank, running.op);
    meters_[rank].Finish(op, now(), path);
    if (op.mark == StepMark::kStart && !outcome_.first_step_start) outcome_.first_step_start = now();
    if (op.mark == StepMark::kEnd) {
      const uint32_t step = meters_[rank].EndStep();
      if (step == outcome_.step_ends.size()) outcome_.step_ends.emplace_back();
      outcome_.step_ends[step] = now();
    }
    if (traced_[rank] && op.kind != OpKind::kMarker && outcome_.spans.size() < kMostSpans) {
      outcome_.spans.push_back({rank, &op, running.start, now()});
    }
    if (running.instance != nullptr) (timing_.IsLocal(op) ? replayed_ledger_ : ledger_).Leave(*running.instance, now());
    schedulers_[rank].Finish(running.op);
    ++ops_finished_;
    StartReady(rank);
  }

  // Ranks that give their one communication stream to different groups would wait for each other for ever.
  // Once nothing else can move, each starts one more operation. False if none has any.
  bool Overtake() {
    if (traffic_) local_ends_.AdvanceTo(std::max(now(), traffic_->last_event_time()));
    bool any = false;
    for (Rank rank = 0; rank < workload_.world(); ++rank) {
      for (const OpIndex op : schedulers_[rank].ReadyOps()) {
        if (!TryStart(rank, op)) continue;
        schedulers_[rank].Overtake(op);
        if (!first_overtaking_) first_overtaking_ = {rank, op};
        any = true;
        break;
      }
    }
    return any;
  }

  void ReportProgress() {
    constexpr uint64_t kEventsBetweenReports = 1 << 16;
    if (budget_.spent() < next_report_) return;
    next_report_ = budget_.spent() + kEventsBetweenReports;
    options_.progress((static_cast<double>(ops_finished_) + (traffic_ ? traffic_->PartialWork() : 0)) /
                      static_cast<double>(op_count_));
  }

  std::vector<RankOp> UnmatchedMessages() const {
    std::vector<RankOp> unmatched = priced_ ? priced_->Unmatched() : std::vector<RankOp>();
    for (const auto& [ticket, slot] : by_ticket_) {
      if (running_[slot].instance == nullptr) unmatched.push_back({running_[slot].rank, running_[slot].op});
    }
    std::ranges::sort(unmatched);
    return unmatched;
  }

  void Conclude() {
    outcome_.ranks.reserve(meters_.size());
    for (const RankMeter& meter : meters_) {
      outcome_.ranks.push_back(meter.Totals());
      if (meter.path().end() > outcome_.critical_path.end()) outcome_.critical_path = meter.path();
    }
    std::erase_if(outcome_.collectives, [](const CollectiveOutcome& collective) { return collective.op == nullptr; });
    outcome_.events = budget_.spent();
    outcome_.simulated_ranks = workload_.world();
    WarnOfRescues();
    if (traffic_) ConcludeTraffic(traffic_->finished());
  }

  void ConcludeTraffic(const FinishedBursts& finished) {
    const Router& router = *interconnect_.router;
    outcome_.links = interconnect_.UsedLinks(finished.bytes_by_link);
    outcome_.packets = finished.packets;
    outcome_.messages = traffic_->messages_sent();
    outcome_.reused_bursts = finished.reused;
    WarnWherePacketsMatter(scenario_, router, finished.flow_doubts, warnings_);
    outcome_.unstable_rank = UnstableRank(scenario_, finished.convoy_rank, outcome_.collectives);
    if (!outcome_.packets) return;
    outcome_.skipped_packets = outcome_.packets->skipped_packets;
    outcome_.reused_transients = outcome_.packets->reused_transients;
    WarnOfPacketRun(scenario_, router, *outcome_.packets, outcome_.critical_path.end(), warnings_);
  }

  void WarnOfRescues() {
    const auto place = [&](RankOp at) {
      return absl::StrCat("rank ", at.rank, ", ", PlaceOf(workload_, at.rank, OpAt(at.rank, at.op)));
    };
    if (traffic_ && traffic_->finished().lifted_limits > 0) {
      warnings_.Add("ranks admitted chunks in different orders and would have waited for each other for ever, so ",
                    Counted(traffic_->finished().lifted_limits, "collective"),
                    " ran on with all chunks active; more active chunks for each dimension avoid this");
    }
    if (first_put_off_) {
      warnings_.Add(
          "collectives of one group became ready in different orders on different ranks, and ran in the order of the "
          "first rank to start each (first at ",
          place(*first_put_off_), ")");
    }
    if (first_overtaking_) {
      warnings_.Add(
          "ranks held their communication streams for different operations and would have waited for each other for "
          "ever, so some ran two at once (first at ",
          place(*first_overtaking_), ")");
    }
    if (const auto unfinished = replayed_ledger_.Unfinished(); !unfinished.empty()) {
      const CollectiveOutcome& lone = unfinished.front()->times;
      warnings_.Add(PlaceOf(workload_, lone.first_rank, *lone.op),
                    ": not every member of its group has this replayed collective");
    }
    if (outcome_.spans.size() == kMostSpans) {
      warnings_.Add("the timeline stops after ", kMostSpans, " operations; choose fewer ranks with `timeline.ranks`");
    }
  }

  const Scenario& scenario_;
  const Workload& workload_;
  const SimulationOptions& options_;
  const Interconnect& interconnect_;
  Warnings& warnings_;
  Outcome outcome_;
  EventBudget budget_;

  OpTiming timing_;
  Planner planner_;
  CollectiveLedger ledger_;
  CollectiveLedger replayed_ledger_;  // only measures: a replayed collective waits for nobody
  // One of the two.
  std::optional<FabricTraffic> traffic_;
  std::optional<PricedTraffic> priced_;

  std::vector<GraphIndex> indexes_;
  std::vector<RankScheduler> schedulers_;
  std::vector<RankMeter> meters_;
  std::vector<bool> traced_;

  SlotPool<Running> running_;
  EventQueue<uint32_t> local_ends_;
  absl::flat_hash_map<Ticket, uint32_t> by_ticket_;

  uint64_t op_count_ = 0;
  uint64_t ops_finished_ = 0;
  uint64_t next_report_ = 0;
  std::optional<RankOp> first_put_off_;
  std::optional<RankOp> first_overtaking_;
};

}  // namespace

absl::StatusOr<Outcome> RunEveryRank(const Scenario& scenario, const Interconnect& interconnect,
                                     const SimulationOptions& options, Warnings& warnings) {
  return Simulation(scenario, interconnect, options, warnings).Run();
}

}  // namespace orrery::cluster
