// Answers `GET /metrics`, with libmicrohttpd, whose one thread waits for all connections at once. prometheus-cpp's own
// exposer gives each a thread, so idle ones stall it.
#pragma once

#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "server/metrics.h"
#include "server/rpc/listener.h"

struct MHD_Daemon;

namespace orrery::server {

class MetricsEndpoint {
 public:
  // Serves until destroyed. `metrics` must outlive it.
  static absl::StatusOr<std::unique_ptr<MetricsEndpoint>> Start(std::unique_ptr<Listener> listener, Metrics& metrics);
  ~MetricsEndpoint();

  const HostPort& address() const { return listener_->address(); }

 private:
  MetricsEndpoint(std::unique_ptr<Listener> listener, MHD_Daemon* http) : listener_(std::move(listener)), http_(http) {}

  const std::unique_ptr<Listener> listener_;
  MHD_Daemon* const http_;
};

}  // namespace orrery::server
