// The operations that pass messages, each in a file of its own.
#pragma once

#include "engine/gnn/layers/step.h"

namespace orrery::gnn {

extern const Operation kAggregate;
extern const Operation kGatAttention;
extern const Operation kGatV2Attention;
extern const Operation kTransformerAttention;

}  // namespace orrery::gnn
