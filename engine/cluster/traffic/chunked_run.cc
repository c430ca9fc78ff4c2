// Takes every member's chunks through the phases of a plan.
#include <algorithm>

#include "engine/cluster/traffic/run.h"

namespace orrery::cluster {

class ChunkedRun final : public Run {
 public:
  ChunkedRun(const Plan& plan, uint32_t owner, int64_t priority, RunContext& context)
      : Run(plan, owner, context),
        priority_(priority),
        limited_(context.queues.limited()),
        chunks_(plan.members.size() * plan.chunk_count),
        chunks_left_(plan.members.size(), plan.chunk_count) {}

  bool LiftChunkLimit() override {
    if (std::ranges::none_of(chunks_, &Chunk::waiting)) return false;
    limited_ = false;
    ++context().lifted_limits;
    for (uint32_t id = 0; id < chunks_.size(); ++id) {
      if (!chunks_[id].waiting) continue;
      std::erase_if(QueueOf(chunks_[id]).waiting,
                    [&](const ChunkQueues::Waiter& waiter) { return waiter.run == this && waiter.chunk == id; });
      chunks_[id].queued = false;
      StartPhase(id);
    }
    return true;
  }

 private:
  // One chunk on one member.
  struct Chunk {
    const Phase* phase = nullptr;
    uint32_t member = 0;
    uint32_t number = 0;
    uint32_t index_in_line = 0;
    Rank last_peer = 0;
    uint32_t in_a_row = 0;   // messages to that peer
    uint32_t unawaited = 0;  // of them, on their way
    bool waiting = false;
    bool queued = false;  // its present phase waits in a queue, or holds one of the queue's slots
    PhaseProgress progress;
  };

  class ChunkMember final : public Member {
   public:
    ChunkMember(ChunkedRun& run, uint32_t id)
        : Member(run.chunks_[id].index_in_line, run.chunks_[id].progress),
          run_(run),
          chunk_(run.chunks_[id]),
          id_(id) {}

    void Send(uint32_t peer, uint32_t slot, Bytes bytes, bool awaited) override {
      const Address address = AddressOf(index(), peer, slot);
      if (!awaited) run_.WatchForConvoy(id_, address);
      run_.Send(address, bytes, chunk_.number, id_, awaited ? 1 : 0);
    }

    bool Receive(uint32_t peer, uint32_t slot) override {
      return run_.Receive(AddressOf(peer, index(), slot), id_, slot);
    }

    void HandOff(Bytes reduced_bytes) override {
      constexpr Nanos kAccesses = 3;  // two reads and a write
      const double seconds =
          static_cast<double>(reduced_bytes) / run_.context().scenario.system.local_memory_bytes_per_second;
      run_.StartTimer(run_.plan().endpoint_delay + kAccesses * FloorNanos(seconds * 1e9), id_, 0);
    }

    void Finish() override { run_.EndPhase(id_); }

   private:
    Address AddressOf(uint32_t from, uint32_t to, uint32_t slot) const {
      const Plan& plan = run_.plan();
      const auto rank_at = [&](uint32_t place) {
        return plan.members[chunk_.member + (place - index()) * chunk_.phase->axis.stride];
      };
      return {.source = rank_at(from),
              .destination = rank_at(to),
              .channel = static_cast<uint32_t>(chunk_.phase - plan.phases.data()),
              .tag = slot};
    }

    ChunkedRun& run_;
    const Chunk& chunk_;
    uint32_t id_;
  };

  void Begin(uint32_t member) override {
    for (uint32_t number = 0; number < plan().chunk_count; ++number) {
      const uint32_t id = member * plan().chunk_count + number;
      chunks_[id] = {.member = member, .number = number};
      if (Enter(id, plan().PhasesOf(number).data())) Proceed(id);
    }
  }

  void OnEvent(const Event& event) override {
    if (event.kind == EventKind::kDelivered && event.detail == 0) {
      chunks_[event.subject].unawaited -= chunks_[event.subject].unawaited > 0 ? 1 : 0;
      return;
    }
    ChunkMember member(*this, event.subject);
    const Algorithm& algorithm = *chunks_[event.subject].phase->algorithm;
    if (event.kind == EventKind::kTimer) return algorithm.OnToken(member);
    if (event.kind == EventKind::kReceived) return algorithm.OnReceived(member, event.detail);
    algorithm.OnDelivered(member);
  }

  // A member that passes a block on whenever one arrives has one on its way, as long as all keep in step.
  void WatchForConvoy(uint32_t id, const Address& address) {
    Chunk& chunk = chunks_[id];
    if (std::exchange(chunk.last_peer, address.destination) != address.destination)
      chunk.in_a_row = chunk.unawaited = 0;
    ++chunk.in_a_row;
    ++chunk.unawaited;
    // Halving and doubling meet the same peer twice, where they turn round.
    if (chunk.in_a_row > 2 && chunk.unawaited > 1 && !context().convoy_rank) context().convoy_rank = address.source;
  }

  // Queues the chunk for the first phase from `next` on in which it has a part. False if there is none.
  bool Enter(uint32_t id, const Phase* next) {
    Chunk& chunk = chunks_[id];
    const std::span<const Phase> phases = plan().PhasesOf(chunk.number);
    const Phase* const end = phases.data() + phases.size();
    chunk.phase = std::find_if(next, end, [&](const Phase& phase) { return chunk.member % phase.root_spacing == 0; });
    if (chunk.phase == end) {
      if (--chunks_left_[chunk.member] == 0) Finish(chunk.member);
      return false;
    }
    chunk.waiting = true;
    chunk.queued = limited_;
    if (chunk.queued) QueueOf(chunk).Join({priority_, this, id});
    return true;
  }

  void Proceed(uint32_t id) {
    if (!chunks_[id].queued) return StartPhase(id);
    StartWaiting(QueueOf(chunks_[id]));
  }

  void StartWaiting(ChunkQueues::Queue& queue) {
    while (const auto waiter = context().queues.Admit(queue)) waiter->run->StartPhase(waiter->chunk);
  }

  void StartPhase(uint32_t id) {
    Chunk& chunk = chunks_[id];
    chunk.waiting = false;
    chunk.progress = {};
    chunk.index_in_line = chunk.member / chunk.phase->axis.stride % chunk.phase->axis.size;
    ChunkMember member(*this, id);
    chunk.phase->algorithm->Start(member);
  }

  void EndPhase(uint32_t id) {
    ChunkQueues::Queue* const left = chunks_[id].queued ? &QueueOf(chunks_[id]) : nullptr;
    const bool goes_on = Enter(id, chunks_[id].phase + 1);
    if (left != nullptr) {
      --left->running;
      StartWaiting(*left);
    }
    if (goes_on) Proceed(id);
  }

  ChunkQueues::Queue& QueueOf(const Chunk& chunk) const {
    return context().queues.At(plan().members[chunk.member], chunk.phase->queue);
  }

  int64_t priority_;
  bool limited_;
  std::vector<Chunk> chunks_;  // member by member
  std::vector<uint32_t> chunks_left_;
};

std::unique_ptr<Run> MakeChunkedRun(const Plan& plan, uint32_t owner, int64_t priority, RunContext& context) {
  return std::make_unique<ChunkedRun>(plan, owner, priority, context);
}

}  // namespace orrery::cluster
