// Answers `GET /metrics`. prometheus-cpp's own web server would add metrics whose names lack our prefix, and would
// be loaded by every private server, which serves no metrics.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "server/listen_address.h"
#include "server/metrics.h"

namespace orrery::server {

// The whole HTTP response to a request's head.
std::string RespondTo(std::string_view request, const Metrics& metrics);

class MetricsEndpoint {
 public:
  // Serves until destroyed. `metrics` must outlive it.
  static absl::StatusOr<std::unique_ptr<MetricsEndpoint>> Start(const ListenAddress& address, const Metrics& metrics);
  ~MetricsEndpoint();

  // With the port that was chosen, if the request was for port 0.
  const ListenAddress& address() const { return address_; }

 private:
  MetricsEndpoint(UniqueFd listener, ListenAddress address, const Metrics& metrics);

  const UniqueFd listener_;
  const ListenAddress address_;
  std::jthread thread_;
};

}  // namespace orrery::server
