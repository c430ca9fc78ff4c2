#pragma once

#include <chrono>
#include <functional>

#include "absl/status/status.h"
#include "server/embeddings/embedding_sets.h"
#include "server/execution/job_executor.h"
#include "server/limits.h"
#include "server/metrics.h"
#include "server/queue/job_queue.h"
#include "server/rpc/access.h"
#include "storage/store.h"

namespace orrery::v1 {
class ServerStatus;
}

namespace orrery::server {

// What the handlers work on. All of it must outlive the RpcServer.
struct Backend {
  const Access& access;
  const Limits& limits;
  storage::Store& store;
  EmbeddingSets& sets;
  JobExecutor& executor;
  JobQueue& queue;
  Metrics& metrics;
  std::function<void(v1::ServerStatus&)> describe;
  std::function<absl::Status(bool only_if_idle)> stop;
  std::function<absl::Status(std::chrono::seconds retention)> set_retention;
  std::function<void()> shrunk;  // Jobs or uploads were deleted.
};

}  // namespace orrery::server
