// The layers of a plain stack. Each takes the tensors of one PyG layer, and gives a program of that layer alone.
#pragma once

#include "engine/gnn/model/plain_stack.h"

namespace orrery::gnn {

// `next_input` is the width that the next layer takes, if there is one.
using PlainLayer = absl::StatusOr<Program>(Parameters& parameters, const StackOptions& options,
                                           std::optional<int> next_input);
PlainLayer PlainSage;
PlainLayer PlainGcn;
PlainLayer PlainGat;
PlainLayer PlainGin;

// Each applies to the program's output.
absl::Status Append(std::optional<Step> step, Program& program);
absl::Status AppendBatchNorm(Parameters norm, double eps, Program& program);

}  // namespace orrery::gnn
