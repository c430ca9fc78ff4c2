// TCP addresses, as users write them and as sockets take them.
#pragma once

#include <sys/socket.h>

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace orrery {

// "127.0.0.1:7411", "localhost:7411" or "[::1]:7411". To a listener, port 0 means any free port.
struct HostPort {
  static absl::StatusOr<HostPort> Parse(std::string_view text);

  // In digits. An IPv4 address has its own form even if an IPv6 socket saw it.
  static HostPort Of(const sockaddr& address);

  bool IsLoopback() const;
  bool IsWildcard() const { return host == "0.0.0.0" || host == "::"; }
  std::string ToString() const;

  std::string host;  // Without brackets.
  int port = 0;
};

struct SocketAddress {
  const sockaddr& get() const { return reinterpret_cast<const sockaddr&>(storage); }
  sockaddr& get() { return reinterpret_cast<sockaddr&>(storage); }

  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
};

// At least one address, and none twice.
absl::StatusOr<std::vector<SocketAddress>> Resolve(const HostPort& address);

}  // namespace orrery
