// A server's life: take the data directory, recover, listen, and leave cleanly.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "base/os/address.h"
#include "base/os/data_dir.h"
#include "server/execution/job_kind.h"
#include "server/limits.h"
#include "server/rpc/access.h"

namespace orrery::server {

struct ServeOptions {
  DataDir dir;
  std::optional<HostPort> listen;  // Nothing makes it a private server, on the directory's socket.
  std::optional<HostPort> metrics_listen;
  Access access;
  bool makes_token = false;
  std::vector<Path> allowed_roots;
  Limits limits;
  std::optional<std::chrono::seconds> retention;  // Without it, a private server has that of its directory.
  std::chrono::nanoseconds idle_timeout{};        // Of a private server.
};

// Returns after SIGTERM or SIGINT, or when a private server is no longer needed. Call it before any thread starts.
absl::Status Serve(const ServeOptions& options, const JobKinds& kinds, const std::function<void()>& on_ready);

}  // namespace orrery::server
