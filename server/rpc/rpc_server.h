// The gRPC server, with health and reflection, within bounds on threads and buffers.
#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/rpc/backend.h"
#include "server/rpc/listener.h"

namespace orrery::server {

// Serves until destroyed, when calls get a moment to finish.
class RpcServer {
 public:
  // Starts `listener`, which must outlive the server.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(Listener& listener, Backend backend);
  static absl::StatusOr<std::unique_ptr<RpcServer>> StartOnUnixSocket(const std::string& path, Backend backend);
  virtual ~RpcServer() = default;

  // Tells health checks whether new jobs and uploads can be stored. The other services answer in any case.
  virtual void SetHasRoom(bool has_room) = 0;

  // The time since the last call ended; zero during a call. Health checks do not count.
  virtual std::chrono::steady_clock::duration quiet_for() const = 0;
};

}  // namespace orrery::server
