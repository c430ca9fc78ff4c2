#include "engine/training/schedule.h"

#include <span>

#include "absl/log/absl_check.h"

namespace orrery::training {
namespace {

using Handle = StepListener::Handle;
constexpr Handle kNothing = -1;

class Scheduler {
 public:
  Scheduler(const Program& program, StepListener& listener)
      : program_(program),
        layout_(program.layout),
        listener_(listener),
        sent_(size_t{2} * layout_.micro_batches * layout_.chunks(), kNothing),
        gathered_(layout_.chunks()),
        last_reduction_(layout_.pp, kNothing) {}

  void Run() {
    std::vector<std::vector<Pass>> orders;
    std::vector<std::span<const Pass>> left;
    for (uint32_t stage = 0; stage < layout_.pp; ++stage) {
      StartGathers(stage);
      left.emplace_back(orders.emplace_back(PassesOf(layout_, stage)));
    }
    for (bool moved = true; moved;) {
      moved = false;
      for (uint32_t stage = 0; stage < layout_.pp; ++stage) {
        for (std::span<const Pass>& own = left[stage]; !own.empty(); moved = true) {
          const std::span<const Pass> together = own.first(own[0].paired ? 2 : 1);
          if (!TryPasses(stage, together)) break;
          own = own.subspan(together.size());
        }
      }
    }
    for (uint32_t stage = 0; stage < layout_.pp; ++stage) {
      ABSL_CHECK(left[stage].empty()) << "the schedule is stuck at stage " << stage;
      Await(stage, last_reduction_[stage]);
      Await(stage, Start(stage, program_.stages[stage].whole.reduce));
    }
    if (program_.stages[0].tied.size > 0) SwapTiedGradients();
    for (uint32_t stage = 0; stage < layout_.pp; ++stage) listener_.Run(stage, program_.stages[stage].optimizer);
  }

 private:
  // How far a pass has come through its blocks.
  struct Cursor {
    const Pass& pass;
    std::span<const Slot> slots;
    size_t done = 0;
    Handle prefetched = kNothing;

    bool finished() const { return done == slots.size(); }
    const Slot& slot(size_t ahead = 0) const {
      return slots[pass.forward() ? done + ahead : slots.size() - 1 - done - ahead];
    }
  };

  Handle Start(uint32_t stage, const Sequence& sequence) {
    return sequence.pieces.empty() ? kNothing : listener_.Start(stage, sequence);
  }

  void Await(uint32_t stage, Handle handle) {
    if (handle != kNothing) listener_.Await(stage, handle);
  }

  // Weights that are gathered once are all asked for at the start, in the order of their use. Most of a pipeline is
  // still idle then.
  void StartGathers(uint32_t stage) {
    const StageProgram& own = program_.stages[stage];
    Await(stage, Start(stage, own.whole.gather));
    for (uint32_t turn = 0; turn < layout_.interleave && !program_.regathers; ++turn) {
      const uint32_t chunk = layout_.ChunkOn(stage, turn);
      for (const Slot& slot : program_.chunks[chunk])
        gathered_[chunk].push_back(slot.bucket ? Start(stage, own.buckets[*slot.bucket].gather) : kNothing);
    }
  }

  // What the pass of that micro-batch hands from one chunk to a neighbour, if those are on different stages.
  std::optional<Transfer> Handover(const Pass& pass, uint32_t from_chunk, uint32_t to_chunk) const {
    if (pass.kind == PassKind::kWeights || std::max(from_chunk, to_chunk) >= layout_.chunks()) return std::nullopt;
    const uint32_t from = layout_.StageOf(from_chunk);
    const uint32_t to = layout_.StageOf(to_chunk);
    if (from == to) return std::nullopt;
    const bool onward = layout_.schedule == PipelineSchedule::kDualPipe ? to > from : pass.forward();
    return Transfer{
        .from = from,
        .to = to,
        .onward = onward,
        .blocks = !layout_.pp_overlap,
        .tag = static_cast<int32_t>(2 * (pass.micro_batch * layout_.chunks() + to_chunk) + (pass.forward() ? 0 : 1)),
        .message = onward ? program_.stages[from].to_next : program_.stages[from].to_previous};
  }

  // The chunk before the first wraps round to one that does not exist.
  std::optional<Transfer> InputOf(const Pass& pass) const {
    return Handover(pass, pass.forward() ? pass.chunk - 1 : pass.chunk + 1, pass.chunk);
  }
  std::optional<Transfer> OutputOf(const Pass& pass) const {
    return Handover(pass, pass.chunk, pass.forward() ? pass.chunk + 1 : pass.chunk - 1);
  }

  bool TryPasses(uint32_t stage, std::span<const Pass> passes) {
    const StageProgram& own = program_.stages[stage];
    for (const Pass& pass : passes) {
      if (const std::optional<Transfer> input = InputOf(pass); input && sent_[input->tag] == kNothing) return false;
    }
    int received = 0;
    for (const Pass& pass : passes) {
      const std::optional<Transfer> input = InputOf(pass);
      if (!input) continue;
      listener_.Receive(*input, sent_[input->tag]);
      ++received;
    }
    listener_.BeginPass(stage);
    for (; received > 0; --received) listener_.Run(stage, own.after_receive);
    Cursor first{passes.front(), program_.chunks[passes.front().chunk]};
    if (passes.size() == 1) {
      Finish(stage, first);
    } else {
      Cursor second{passes.back(), program_.chunks[passes.back().chunk]};
      RunPaired(stage, first, second);
      Finish(stage, first);
      Finish(stage, second);
    }
    listener_.EndPass(stage, passes.front());
    return true;
  }

  void RunPaired(uint32_t stage, Cursor& forward, Cursor& backward) {
    const auto& pairs = program_.stages[stage].pairs;
    while (!forward.finished() && !backward.finished()) {
      const uint16_t kind = forward.slot().kind;
      const auto pair = pairs.find({kind, backward.slot().kind});
      if (pair == pairs.end()) {
        RunBlock(stage, pairs.contains({kind, kind}) ? backward : forward);
        continue;
      }
      Fetch(stage, forward);
      Fetch(stage, backward);
      listener_.Run(stage, pair->second);
      Leave(stage, forward);
      Leave(stage, backward);
    }
  }

  void Finish(uint32_t stage, Cursor& cursor) {
    while (!cursor.finished()) RunBlock(stage, cursor);
    if (const std::optional<Transfer> output = OutputOf(cursor.pass)) {
      listener_.Run(stage, program_.stages[stage].before_send);
      sent_[output->tag] = listener_.Send(*output);
    }
  }

  void RunBlock(uint32_t stage, Cursor& cursor) {
    constexpr Sequence BlockWork::* kByKind[] = {&BlockWork::forward, &BlockWork::backward, &BlockWork::inputs,
                                                 &BlockWork::weights};
    Fetch(stage, cursor);
    listener_.Run(stage,
                  program_.stages[stage].blocks[cursor.slot().kind].*kByKind[static_cast<size_t>(cursor.pass.kind)]);
    Leave(stage, cursor);
  }

  // ZeRO 3 gathers each block's weights for every pass, with overlap one block ahead.
  void Fetch(uint32_t stage, Cursor& cursor) {
    const Pass& pass = cursor.pass;
    const std::optional<uint16_t> index = cursor.slot().bucket;
    const bool first_use = pass.forward() && pass.micro_batch == 0;
    if (!index || pass.kind == PassKind::kWeights || !(program_.regathers || first_use)) return;
    const std::vector<Bucket>& buckets = program_.stages[stage].buckets;
    listener_.Run(stage, buckets[*index].gather_toll);
    if (!program_.regathers) return Await(stage, gathered_[pass.chunk][cursor.done]);
    Await(stage, cursor.done > 0 && layout_.overlap ? cursor.prefetched : Start(stage, buckets[*index].gather));
    if (!layout_.overlap || cursor.done + 1 == cursor.slots.size()) return;
    if (const std::optional<uint16_t> next = cursor.slot(1).bucket)
      cursor.prefetched = Start(stage, buckets[*next].gather);
  }

  // From ZeRO 2 on, gradients are not kept whole, so each micro-batch's are reduced.
  void Leave(uint32_t stage, Cursor& cursor) {
    const Pass& pass = cursor.pass;
    const std::optional<uint16_t> index = cursor.slot().bucket;
    ++cursor.done;
    if (!index || !pass.finishes() || !(program_.rereduces || pass.micro_batch + 1 == layout_.micro_batches)) return;
    const Bucket& bucket = program_.stages[stage].buckets[*index];
    if (bucket.reduce.pieces.empty()) return;
    last_reduction_[stage] = Start(stage, bucket.reduce);
    listener_.Run(stage, bucket.reduce_toll);
    if (!layout_.overlap) Await(stage, last_reduction_[stage]);
  }

  void SwapTiedGradients() {
    const auto tag = static_cast<int32_t>(sent_.size());
    const Transfer to_first = {layout_.pp - 1, 0, true, true, tag, program_.stages.back().tied};
    const Transfer to_last = {0, layout_.pp - 1, false, true, tag + 1, program_.stages.front().tied};
    const Handle from_last = listener_.Send(to_first);
    const Handle from_first = listener_.Send(to_last);
    listener_.Receive(to_first, from_last);
    listener_.Receive(to_last, from_first);
  }

  const Program& program_;
  const Layout& layout_;
  StepListener& listener_;
  std::vector<Handle> sent_;                   // by tag
  std::vector<std::vector<Handle>> gathered_;  // by chunk and slot
  std::vector<Handle> last_reduction_;
};

}  // namespace

void Schedule(const Program& program, StepListener& listener) { Scheduler(program, listener).Run(); }

Nanos StepTime(const Program& program) {
  StepClock clock(program.layout.pp);
  Schedule(program, clock);
  return clock.end();
}

}  // namespace orrery::training
