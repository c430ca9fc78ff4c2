#include "server/metrics_endpoint.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"

namespace orrery::server {
namespace {

// Scrapes are answered one at a time, so a client that stalls is dropped soon.
constexpr timeval kPatience = {.tv_sec = 1};
constexpr int kMostReads = 4;

std::string Response(std::string_view status, std::string_view body) {
  return absl::StrCat("HTTP/1.1 ", status, "\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n",
                      "Content-Length: ", body.size(), "\r\nConnection: close\r\n\r\n", body);
}

void Answer(int connection, const Metrics& metrics) {
  setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &kPatience, sizeof kPatience);
  setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &kPatience, sizeof kPatience);
  std::string request;
  std::array<char, 8192> buffer;
  for (int reads = 0; reads < kMostReads && request.find("\r\n\r\n") == std::string::npos; ++reads) {
    const ssize_t count = recv(connection, buffer.data(), buffer.size(), 0);
    if (count <= 0) return;
    request.append(buffer.data(), count);
  }
  const std::string response = RespondTo(request, metrics);
  send(connection, response.data(), response.size(), MSG_NOSIGNAL);
}

}  // namespace

std::string RespondTo(std::string_view request, const Metrics& metrics) {
  const bool scrape = request.starts_with("GET /metrics ") || request.starts_with("GET /metrics?");
  return scrape ? Response("200 OK", metrics.Render()) : Response("404 Not Found", "The metrics are at /metrics.\n");
}

absl::StatusOr<std::unique_ptr<MetricsEndpoint>> MetricsEndpoint::Start(const ListenAddress& address,
                                                                        const Metrics& metrics) {
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found)) {
    return BadInput("cannot serve metrics on ", address.ToString(), ": ", gai_strerror(error));
  }
  const absl::Cleanup release = [&] { freeaddrinfo(found); };
  UniqueFd listener(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  sockaddr_in6 bound{};  // The port of an IPv4 address lies at the same offset.
  socklen_t length = sizeof bound;
  if (!listener.valid() || setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
      bind(listener.get(), found->ai_addr, found->ai_addrlen) != 0 || listen(listener.get(), SOMAXCONN) != 0 ||
      getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound), &length) != 0) {
    return SystemError("serve metrics on", address.ToString());
  }
  return std::unique_ptr<MetricsEndpoint>(
      new MetricsEndpoint(std::move(listener), {address.host, ntohs(bound.sin6_port)}, metrics));
}

MetricsEndpoint::MetricsEndpoint(UniqueFd listener, ListenAddress address, const Metrics& metrics)
    : listener_(std::move(listener)), address_(std::move(address)) {
  thread_ = std::jthread([this, &metrics](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (const UniqueFd connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)); connection.valid()) {
        Answer(connection.get(), metrics);
      } else if (!stop.stop_requested()) {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));  // Most likely out of descriptors.
      }
    }
  });
}

MetricsEndpoint::~MetricsEndpoint() {
  thread_.request_stop();
  shutdown(listener_.get(), SHUT_RDWR);  // Wakes accept4().
}

}  // namespace orrery::server
