#include "base/os/address.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <array>
#include <cstring>
#include <memory>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace orrery {

absl::StatusOr<HostPort> HostPort::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  HostPort address;
  if (colon == std::string_view::npos || colon == 0 || !absl::SimpleAtoi(text.substr(colon + 1), &address.port) ||
      address.port < 0 || address.port > UINT16_MAX) {
    return BadInput(Quoted(text), " is not HOST:PORT, such as 127.0.0.1:7411");
  }
  address.host = absl::StripSuffix(absl::StripPrefix(text.substr(0, colon), "["), "]");
  return address;
}

HostPort HostPort::Of(const sockaddr& address) {
  std::array<char, INET6_ADDRSTRLEN> digits{};
  if (address.sa_family == AF_INET) {
    const auto& ipv4 = reinterpret_cast<const sockaddr_in&>(address);
    return {inet_ntop(AF_INET, &ipv4.sin_addr, digits.data(), digits.size()), ntohs(ipv4.sin_port)};
  }
  const auto& ipv6 = reinterpret_cast<const sockaddr_in6&>(address);
  std::string_view text = inet_ntop(AF_INET6, &ipv6.sin6_addr, digits.data(), digits.size());
  if (IN6_IS_ADDR_V4MAPPED(&ipv6.sin6_addr)) absl::ConsumePrefix(&text, "::ffff:");
  return {std::string(text), ntohs(ipv6.sin6_port)};
}

bool HostPort::IsLoopback() const {
  in_addr ipv4{};
  if (inet_pton(AF_INET, host.c_str(), &ipv4) == 1) return ntohl(ipv4.s_addr) >> 24 == IN_LOOPBACKNET;
  return host == "localhost" || host == "::1";
}

std::string HostPort::ToString() const {
  return host.find(':') == std::string::npos ? absl::StrCat(host, ":", port) : absl::StrCat("[", host, "]:", port);
}

absl::StatusOr<std::vector<SocketAddress>> Resolve(const HostPort& address) {
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &hints, &first)) {
    return BadInput("cannot look up ", Quoted(address.host), ": ", gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  std::vector<SocketAddress> found;
  std::set<std::string> seen;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    if (!seen.insert(HostPort::Of(*entry->ai_addr).host).second) continue;
    found.push_back({.length = entry->ai_addrlen});
    std::memcpy(&found.back().storage, entry->ai_addr, entry->ai_addrlen);
  }
  return found;
}

}  // namespace orrery
