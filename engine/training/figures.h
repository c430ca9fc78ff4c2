#pragma once

#include <optional>
#include <string>

#include "engine/training/program.h"

namespace orrery::v1 {
class TrainingFigures;
}

namespace orrery::training {

// The program is priced. `step` is how long its simulation took, which can differ from StepTime().
// `on_own_network` is whether the hardware's links carried it.
void DescribeStep(const Recipe& recipe, const Blocks& blocks, const Program& program, Nanos step, bool on_own_network,
                  v1::TrainingFigures& figures);

// The passes of every stage as a timeline for Perfetto; nothing if there are too many to look at.
std::optional<std::string> PipelineTimeline(const Program& program);

}  // namespace orrery::training
