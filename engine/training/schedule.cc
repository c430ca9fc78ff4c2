#include "engine/training/schedule.h"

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
        last_reduction_(layout_.pp, kNothing) {
    uint32_t left = program.dense_layers;
    for (const uint32_t layers : program.layers) left -= dense_layers_.emplace_back(std::min(left, layers));
  }

  void Run() {
    for (uint32_t stage = 0; stage < layout_.pp; ++stage) Await(stage, Start(stage, program_.stages[stage].gather));
    std::vector<uint32_t> positions(layout_.pp);
    for (bool moved = true; moved;) {
      moved = false;
      for (uint32_t stage = 0; stage < layout_.pp; ++stage) {
        for (uint32_t& at = positions[stage]; at < layout_.passes() && TryPass(stage, layout_.PassAt(stage, at));
             ++at) {
          moved = true;
        }
      }
    }
    for (uint32_t stage = 0; stage < layout_.pp; ++stage) {
      Await(stage, last_reduction_[stage]);
      Await(stage, Start(stage, program_.stages[stage].reduce));
    }
    if (program_.stages[0].tied.size > 0) SwapTiedGradients();
    for (uint32_t stage = 0; stage < layout_.pp; ++stage) listener_.Run(stage, program_.stages[stage].optimizer);
  }

 private:
  Handle Start(uint32_t stage, const Sequence& sequence) {
    return sequence.pieces.empty() ? kNothing : listener_.Start(stage, sequence);
  }

  void Await(uint32_t stage, Handle handle) {
    if (handle != kNothing) listener_.Await(stage, handle);
  }

  // What `pass` takes in. It is not the first of its direction.
  Transfer InputOf(const Pass& pass) const {
    const uint32_t to = pass.chunk % layout_.pp;
    const uint32_t from = (pass.forward ? pass.chunk - 1 : pass.chunk + 1) % layout_.pp;
    return {
        .from = from,
        .to = to,
        .onward = pass.forward,
        .tag = static_cast<int32_t>(2 * (pass.micro_batch * layout_.chunks() + pass.chunk) + (pass.forward ? 0 : 1)),
        .message = pass.forward ? program_.stages[from].activations : program_.stages[from].gradients};
  }

  bool TryPass(uint32_t stage, const Pass& pass) {
    const StageProgram& own = program_.stages[stage];
    const bool first = pass.chunk == 0;
    const bool last = pass.chunk + 1 == layout_.chunks();
    const bool receives = !(pass.forward ? first : last);
    if (receives) {
      const Transfer input = InputOf(pass);
      if (sent_[input.tag] == kNothing) return false;
      listener_.Receive(input, sent_[input.tag]);
    }
    listener_.BeginPass(stage);
    if (receives) listener_.Run(stage, own.after_receive);

    blocks_.assign(first ? 1 : 0, &own.embedding);
    blocks_.insert(blocks_.end(), dense_layers_[pass.chunk], &own.dense_layer);
    blocks_.insert(blocks_.end(), program_.layers[pass.chunk] - dense_layers_[pass.chunk], &own.layer);
    if (last) blocks_.push_back(&own.output);
    if (!pass.forward) std::ranges::reverse(blocks_);
    RunBlocks(stage, pass);

    if (!(pass.forward ? last : first)) {
      const Transfer output = InputOf({pass.forward, pass.micro_batch, pass.forward ? pass.chunk + 1 : pass.chunk - 1});
      listener_.Run(stage, own.before_send);
      sent_[output.tag] = listener_.Send(output);
    }
    listener_.EndPass(stage, pass);
    return true;
  }

  // ZeRO 3 gathers weights for every pass, and lower stages once after the update. From stage 2 on, gradients are
  // not kept whole, so each micro-batch's are reduced. With overlap, weights are fetched one block ahead.
  void RunBlocks(uint32_t stage, const Pass& pass) {
    const bool gathers = layout_.zero == 3 || (pass.forward && pass.micro_batch == 0);
    const bool reduces = !pass.forward && (layout_.zero >= 2 || pass.micro_batch + 1 == layout_.micro_batches);
    Handle weights = kNothing;
    for (size_t i = 0; i < blocks_.size(); ++i) {
      if (gathers) {
        if (i == 0 || !layout_.overlap) weights = Start(stage, blocks_[i]->gather);
        Await(stage, weights);
        if (layout_.overlap && i + 1 < blocks_.size()) weights = Start(stage, blocks_[i + 1]->gather);
      }
      listener_.Run(stage, pass.forward ? blocks_[i]->forward : blocks_[i]->backward);
      if (!reduces || blocks_[i]->reduce.pieces.empty()) continue;
      last_reduction_[stage] = Start(stage, blocks_[i]->reduce);
      if (!layout_.overlap) Await(stage, last_reduction_[stage]);
    }
  }

  void SwapTiedGradients() {
    const auto tag = static_cast<int32_t>(sent_.size());
    const Transfer to_first = {layout_.pp - 1, 0, true, tag, program_.stages.back().tied};
    const Transfer to_last = {0, layout_.pp - 1, false, tag + 1, program_.stages.front().tied};
    const Handle from_last = listener_.Send(to_first);
    const Handle from_first = listener_.Send(to_last);
    listener_.Receive(to_first, from_last);
    listener_.Receive(to_last, from_first);
  }

  const Program& program_;
  const Layout& layout_;
  StepListener& listener_;
  std::vector<Handle> sent_;  // by tag
  std::vector<Handle> last_reduction_;
  std::vector<uint32_t> dense_layers_;  // by chunk
  std::vector<const Block*> blocks_;    // of the present pass
};

}  // namespace

void Schedule(const Program& program, StepListener& listener) { Scheduler(program, listener).Run(); }

Nanos StepTime(const Program& program) {
  StepClock clock(program.layout.pp);
  Schedule(program, clock);
  return clock.end();
}

}  // namespace orrery::training
