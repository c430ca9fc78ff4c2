#include "engine/training/pipeline.h"

#include <algorithm>
#include <array>
#include <deque>

namespace orrery::training {
namespace {

// Writes passes, and keeps the gradients of weights that have been put off.
class PassList {
 public:
  void Add(const Pass& pass) {
    passes_.push_back(pass);
    if (pass.kind == PassKind::kInputs) put_off_.push_back({PassKind::kWeights, false, pass.micro_batch, pass.chunk});
  }

  void CatchUpTo(size_t most_left) {
    for (; put_off_.size() > most_left; put_off_.pop_front()) passes_.push_back(put_off_.front());
  }
  void CatchUpOne() { CatchUpTo(put_off_.size() - 1); }

  std::vector<Pass> Finish() && {
    CatchUpTo(0);
    return std::move(passes_);
  }

 private:
  std::vector<Pass> passes_;
  std::deque<Pass> put_off_;
};

// After some forward passes, forward and backward alternate (Narayanan et al., SC 2021). With several chunks on a
// stage, micro-batches go through them in rounds of pp. In the zero-bubble schedule ZB-H1 (Qi et al., ICLR 2024), stage
// s lets the gradients of weights lag s passes behind, and they fill its waits at the end.
std::vector<Pass> Looped(const Layout& layout, uint32_t stage) {
  const uint32_t each_way = layout.micro_batches * layout.interleave;
  const uint32_t later = layout.pp - stage - 1;
  const bool zero_bubble = layout.schedule == PipelineSchedule::kZeroBubble;
  // Paired passes must not depend on each other, nor on their neighbours' present pairs.
  const bool doubled = !zero_bubble && (layout.interleave > 1 || layout.ep_overlap);
  const uint32_t lead = (doubled ? 2 : 1) * later + (layout.interleave - 1) * layout.pp + (layout.ep_overlap ? 1 : 0);
  const uint32_t warm_up = layout.schedule == PipelineSchedule::kGpipe ? each_way : std::min(each_way, lead);
  const auto pass = [&](PassKind kind, uint32_t index, bool paired = false) {
    const uint32_t turn = index % layout.chunks() / layout.pp;
    const uint32_t local = kind == PassKind::kForward ? turn : layout.interleave - 1 - turn;
    return Pass{kind, paired, index / layout.chunks() * layout.pp + index % layout.pp, layout.ChunkOn(stage, local)};
  };
  PassList list;
  for (uint32_t i = 0; i < warm_up; ++i) list.Add(pass(PassKind::kForward, i));
  for (uint32_t i = 0; i < each_way; ++i) {
    if (warm_up + i < each_way) list.Add(pass(PassKind::kForward, warm_up + i, layout.ep_overlap));
    list.Add(pass(zero_bubble ? PassKind::kInputs : PassKind::kBackward, i));
    list.CatchUpTo(stage);
  }
  return std::move(list).Finish();
}

// DualPipe (DeepSeek-V3) in the form that needs no second copy of the weights, DualPipeV. A micro-batch goes down the
// stages through their first chunks and comes back through their second ones.
std::vector<Pass> VShaped(const Layout& layout, uint32_t stage) {
  constexpr int kDown = 0;
  constexpr int kUp = 1;
  const std::array chunks = {layout.ChunkOn(stage, kDown), layout.ChunkOn(stage, kUp)};
  const uint32_t later = layout.pp - stage - 1;
  std::array<uint32_t, 2> forwards{};
  std::array<uint32_t, 2> backwards{};
  PassList list;
  const auto forward = [&](int way, bool paired = false) {
    list.Add({PassKind::kForward, paired && layout.ep_overlap, forwards[way]++, chunks[way]});
  };
  const auto backward = [&](int way, bool whole) {
    list.Add({whole ? PassKind::kBackward : PassKind::kInputs, false, backwards[way]++, chunks[way]});
  };

  for (uint32_t i = 0; i < 2 * later; ++i) forward(kDown);
  for (uint32_t i = 0; i <= stage; ++i) {
    forward(kDown);
    forward(kUp);
  }
  for (uint32_t i = 0; i < later; ++i) {
    backward(kUp, /*whole=*/false);
    list.CatchUpOne();
    forward(kUp);
  }
  while (forwards[kUp] < layout.micro_batches) {
    if (forwards[kDown] < layout.micro_batches) forward(kDown, /*paired=*/true);
    backward(kUp, /*whole=*/true);
    forward(kUp, /*paired=*/true);
    backward(kDown, /*whole=*/true);
  }
  for (uint32_t i = 0; i < 2 * (stage + 1); ++i) backward(i % 2 == 0 ? kUp : kDown, /*whole=*/i <= stage);
  for (uint32_t i = 0; i < later; ++i) {
    list.CatchUpOne();
    backward(kDown, /*whole=*/false);
  }
  return std::move(list).Finish();
}

}  // namespace

std::vector<Pass> PassesOf(const Layout& layout, uint32_t stage) {
  return layout.schedule == PipelineSchedule::kDualPipe ? VShaped(layout, stage) : Looped(layout, stage);
}

}  // namespace orrery::training
