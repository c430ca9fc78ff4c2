#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "engine/cluster/workload/graph.h"

namespace chakra::v1 {
class Node;
}

namespace orrery::cluster {

// The attributes of a node that bear on timing, whatever types they were written in. None is checked for its range,
// because converters leave nonsense in attributes that do not apply to the node.
struct ChakraAttributes {
  std::optional<double> is_cpu_op;
  std::optional<double> comm_type;
  std::optional<double> comm_size;
  std::optional<double> comm_src;
  std::optional<double> comm_dst;
  std::optional<double> comm_tag;
  std::optional<double> comm_priority;
  std::optional<double> num_ops;
  std::optional<double> tensor_size;
  std::optional<double> cycles;  // the first of the four cycle counts that is not 0
  // Orrery's own, which ASTRA-sim ignores.
  std::optional<double> exact_ns;
  std::optional<double> stream;
  std::optional<double> delay;      // a DelayKind
  std::optional<double> step_mark;  // a StepMark
  std::optional<double> subject;    // a Subject
  std::optional<double> gradients;  // the bytes that a marker says are ready
  std::string description;          // of the group
  std::string group;                // "" means all ranks
  DimensionMask dimensions = kAllDimensions;
};

// A value that is no number reads as NaN.
ChakraAttributes ReadAttributes(const chakra::v1::Node& node);

}  // namespace orrery::cluster
