// A job with tensor, data and pipeline parallelism on imaginary GPUs, whose links have one bus bandwidth at every size.
// Like FakeJob, it works out its own timeline, so running it with more replicas gives the truth for an expansion.
#pragma once

#include <cstdint>

#include "tests/engine/calibration/fake_job.h"

namespace orrery {

struct HybridJob {
  enum Sharding : uint8_t { kNone, kOptimizer, kWeights };

  int world() const { return tensor * replicas * stages; }

  int tensor = 1;
  int replicas = 2;
  int stages = 1;
  int shard_size = 0;  // with kWeights, shards among only this many replicas
  Sharding sharding = kNone;
  bool stages_outermost = true;  // Megatron's order; else replicas are
  bool described = true;
  bool batches_sends = false;  // as batch_isend_irecv() does
  int layers = 3;              // of a stage
  int micro_batches = 2;
  Nanos forward_ns = 1'000'000;  // of a layer
  Bytes weights = 96 * kMiB;     // of a layer on one rank
  Bytes activations = 8 * kMiB;
  Bytes features = 0;  // that each replica gathers from all for its loss
  Nanos clock_skew_ns = 0;
};

FakeRun RunHybrid(const HybridJob& job);

}  // namespace orrery
