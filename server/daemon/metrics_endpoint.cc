#include "server/daemon/metrics_endpoint.h"

#include <microhttpd.h>

#include <string>
#include <string_view>

#include "base/status.h"

namespace orrery::server {
namespace {

MHD_Result Answer(void* metrics, MHD_Connection* connection, const char* path, const char* method, const char*,
                  const char*, size_t*, void**) {
  const bool scrape = std::string_view(method) == MHD_HTTP_METHOD_GET && std::string_view(path) == "/metrics";
  const std::string body = scrape ? static_cast<const Metrics*>(metrics)->Render() : "The metrics are at /metrics.\n";
  const std::unique_ptr<MHD_Response, decltype(&MHD_destroy_response)> response(
      MHD_create_response_from_buffer_copy(body.size(), body.data()), MHD_destroy_response);
  if (!response) return MHD_NO;
  MHD_add_response_header(response.get(), MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
  return MHD_queue_response(connection, scrape ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND, response.get());
}

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsEndpoint>> MetricsEndpoint::Start(std::unique_ptr<Listener> listener,
                                                                        Metrics& metrics) {
  constexpr unsigned kIdleTimeoutS = 30;
  MHD_Daemon* const http =
      MHD_start_daemon(MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_NO_LISTEN_SOCKET | MHD_USE_ITC, 0, nullptr, nullptr,
                       Answer, &metrics, MHD_OPTION_CONNECTION_TIMEOUT, kIdleTimeoutS, MHD_OPTION_END);
  if (http == nullptr) return SystemError("serve metrics on", listener->address().ToString());
  listener->Start(
      [http](int socket, const SocketAddress& peer) { MHD_add_connection(http, socket, &peer.get(), peer.length); });
  return std::unique_ptr<MetricsEndpoint>(new MetricsEndpoint(std::move(listener), http));
}

MetricsEndpoint::~MetricsEndpoint() {
  listener_->Stop();
  MHD_stop_daemon(http_);
}

}  // namespace orrery::server
