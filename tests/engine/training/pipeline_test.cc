// Schedules against the closed forms of their papers, and against what any order of passes must obey.
#include "engine/training/pipeline.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "engine/training/schedule.h"

namespace orrery::training {
namespace {

// Each chunk is one block, whose three parts take these times.
Nanos TimeOf(const Layout& layout, Nanos forward, Nanos inputs, Nanos weights) {
  Program program{.layout = layout};
  program.chunks.assign(layout.chunks(), {Slot()});
  BlockWork work;
  work.forward.busy = forward;
  work.backward.busy = inputs + weights;
  work.inputs.busy = inputs;
  work.weights.busy = weights;
  program.stages.assign(layout.pp, {.blocks = {work}});
  return StepTime(program);
}

// Narayanan et al.: m micro-batches take as long as m + (p - 1) / v.
TEST(Schedule, HasTheTextbookBubble) {
  for (const uint32_t v : {1, 2, 3}) {
    for (const PipelineSchedule schedule : {PipelineSchedule::k1F1B, PipelineSchedule::kGpipe}) {
      const Layout layout{.pp = 4, .micro_batches = 12, .interleave = v, .schedule = schedule};
      EXPECT_EQ(TimeOf(layout, 600 / v, 600 / v, 600 / v), 12 * 1800 + 3 * 1800 / v) << v;
    }
  }
}

// Qi et al., table 2: (p - 1)(F + B - W).
TEST(Schedule, ZeroBubbleLeavesAThird) {
  const Layout layout{.pp = 4, .micro_batches = 12, .schedule = PipelineSchedule::kZeroBubble};
  EXPECT_EQ(TimeOf(layout, 100, 120, 80), 12 * 300 + 3 * (100 + 120 - 80));
}

// DeepSeek's README: (PP / 2 - 1)(F&B + B - 3W) for PP chunks, where B is a whole backward pass.
TEST(Schedule, DualPipeHasItsPublishedBubble) {
  const Layout layout{
      .pp = 4, .micro_batches = 20, .interleave = 2, .schedule = PipelineSchedule::kDualPipe, .ep_overlap = true};
  EXPECT_EQ(TimeOf(layout, 100, 100, 100), 2 * 20 * 300 + 3 * (300 + 200 - 3 * 100));
}

TEST(Schedule, RunsEveryPassOnceAndNeverSticks) {
  std::mt19937 dice(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): seeded, so that a failure repeats.
  for (int round = 0; round < 2000; ++round) {
    Layout layout{.pp = 1 + static_cast<uint32_t>(dice() % 7), .schedule = static_cast<PipelineSchedule>(dice() % 4)};
    const bool dual = layout.schedule == PipelineSchedule::kDualPipe;
    if (dual && layout.pp == 1) continue;
    layout.interleave = dual ? 2 : layout.pp == 1 ? 1 : 1 + dice() % 4;
    layout.micro_batches = dual                    ? 2 * layout.pp + dice() % 9
                           : layout.interleave > 1 ? layout.pp * (1 + dice() % 5)
                                                   : 1 + dice() % 20;
    layout.ep_overlap = dice() % 2 == 0 && (dual || layout.schedule == PipelineSchedule::k1F1B);
    std::map<std::pair<uint32_t, uint32_t>, std::string> kinds;
    for (uint32_t stage = 0; stage < layout.pp; ++stage) {
      for (const Pass& pass : PassesOf(layout, stage)) {
        ASSERT_EQ(layout.StageOf(pass.chunk), stage);
        kinds[{pass.micro_batch, pass.chunk}] += "FBIW"[static_cast<int>(pass.kind)];
      }
    }
    ASSERT_EQ(kinds.size(), layout.micro_batches * layout.chunks());
    for (const auto& [key, order] : kinds) ASSERT_TRUE(order == "FB" || order == "FIW") << order;
    ASSERT_GE(TimeOf(layout, 3, 4, 2), 9 * layout.micro_batches * layout.interleave);
  }
}

}  // namespace
}  // namespace orrery::training
