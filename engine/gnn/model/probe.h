// A small graph with PyG's own output, which a saved model must give before it may run on any other.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/gnn/model/model.h"

namespace orrery::gnn {

// At most one tile of nodes.
struct Probe {
  struct Edge {
    uint32_t source = 0;
    uint32_t target = 0;
    float weight = 1;
  };

  std::vector<Edge> edges;
  Tensor features;
  Tensor expected;
  double tolerance = 0;
};

// Runs the model's own passes in memory. Returns the largest error, relative to the size of its row.
double ProbeError(const Model& model, const Probe& probe);

// The same measure, of `model` against `exact`. The probe's own expectation plays no part.
double ProbeDifference(const Model& model, const Model& exact, const Probe& probe);

// For a model that brings none: always the same graph, with features of mean 0 and variance 1, and no expectation.
Probe MakeProbe(int features);

}  // namespace orrery::gnn
