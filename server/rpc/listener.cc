#include "server/rpc/listener.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>

#include "base/status.h"

namespace orrery::server {
namespace {

// The time that a new connection has for its first call, and an old one for its next, when room is short.
constexpr std::chrono::milliseconds kGrace{200};
constexpr int kTickMs = 50;

// An event's number is a connection's, or this.
constexpr uint64_t kStopEvent = UINT64_MAX;
constexpr uint64_t kArrivalEvent = UINT64_MAX - 1;

bool Subscribe(const UniqueFd& epoll, const UniqueFd& fd, uint32_t events, uint64_t number) {
  epoll_event event = {.events = events, .data = {.u64 = number}};
  return epoll_ctl(epoll.get(), EPOLL_CTL_ADD, fd.get(), &event) == 0;
}

bool SetOption(const UniqueFd& socket, int level, int option, int value) {
  return setsockopt(socket.get(), level, option, &value, sizeof value) == 0;
}

// Fills in the port. On failure errno has the cause.
UniqueFd ListenOn(SocketAddress& address) {
  UniqueFd fd(socket(address.get().sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd.valid() || !SetOption(fd, SOL_SOCKET, SO_REUSEADDR, 1)) return {};
  if (address.get().sa_family == AF_INET6) SetOption(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  const bool listens = bind(fd.get(), &address.get(), address.length) == 0 && listen(fd.get(), SOMAXCONN) == 0 &&
                       getsockname(fd.get(), &address.get(), &address.length) == 0;
  return listens ? std::move(fd) : UniqueFd();
}

Bytes BytesReceived(const UniqueFd& socket) {
  tcp_info info{};
  socklen_t length = sizeof info;
  getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &length);
  return static_cast<Bytes>(info.tcpi_bytes_received);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Bind(const HostPort& address, size_t capacity) {
  std::unique_ptr<Listener> listener(new Listener(capacity));
  listener->address_ = address;
  std::vector<std::string> hosts = {"::", "0.0.0.0"};  // The first takes IPv4 too, on a host that has IPv6.
  if (!address.IsWildcard()) {
    ASSIGN_OR_RETURN(const std::vector<SocketAddress> found, Resolve(address));
    hosts.clear();
    for (const SocketAddress& one : found) hosts.push_back(HostPort::Of(one.get()).host);
  }
  absl::Status absent;
  for (const std::string& host : hosts) {
    ASSIGN_OR_RETURN(std::vector<SocketAddress> one, Resolve({host, listener->address_.port}));
    UniqueFd socket = ListenOn(one[0]);
    if (!socket.valid()) {
      // An address that this host lacks does no harm. On one that is in use, another program would get our clients.
      const bool is_absent = errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL;
      absent = SystemError("listen on", address.ToString());
      if (is_absent) continue;
      return absent;
    }
    listener->address_.port = listener->bound_.emplace_back(HostPort::Of(one[0].get())).port;
    listener->sockets_.push_back(std::move(socket));
    if (address.IsWildcard()) break;
  }
  if (listener->sockets_.empty()) return absent;

  listener->epoll_ = UniqueFd(epoll_create1(EPOLL_CLOEXEC));
  listener->stop_ = UniqueFd(eventfd(0, EFD_CLOEXEC));
  bool subscribed = Subscribe(listener->epoll_, listener->stop_, EPOLLIN, kStopEvent);
  for (const UniqueFd& socket : listener->sockets_) {
    subscribed = subscribed && Subscribe(listener->epoll_, socket, EPOLLIN | EPOLLET, kArrivalEvent);
  }
  if (!subscribed) return SystemError("listen on", address.ToString());
  return listener;
}

absl::StatusOr<std::vector<HostPort>> Listener::Endpoints() const {
  if (!bound_[0].IsWildcard()) return bound_;
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return SystemError("list", "this host's addresses");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  const bool has_ipv6 = bound_[0].host == "::";
  std::vector<HostPort> endpoints = {{"0.0.0.0", address_.port}};
  if (has_ipv6) endpoints.push_back(bound_[0]);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if (family == AF_INET || (family == AF_INET6 && has_ipv6)) {
      endpoints.push_back({HostPort::Of(*entry->ifa_addr).host, address_.port});
    }
  }
  return endpoints;
}

void Listener::Start(Handover handover) {
  thread_ = std::jthread([this, handover = std::move(handover)] { Run(handover); });
}

void Listener::Stop() {
  if (thread_.joinable()) {
    eventfd_write(stop_.get(), 1);
    thread_.join();
  }
  sockets_.clear();
}

void Listener::Run(const Handover& handover) {
  std::array<epoll_event, 64> events{};
  bool backlog = false;
  bool strangers = false;
  for (Clock::time_point next_tick;;) {
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), backlog || strangers ? kTickMs : -1);
    for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
      const uint64_t number = event.data.u64;
      if (number == kStopEvent) return;
      if (number == kArrivalEvent) backlog = strangers = true;
      const std::scoped_lock lock(mutex_);
      if (const auto closed = connections_.find(number); closed != connections_.end()) Forget(closed);
    }
    if (std::exchange(backlog, false)) {
      strangers = true;
      for (const UniqueFd& socket : sockets_) backlog |= !Accept(socket.get(), handover);
    }
    if (Clock::now() < next_tick) continue;
    next_tick = Clock::now() + std::chrono::milliseconds(kTickMs);
    strangers = LimitStrangersBytes();
  }
}

// Returns whether it has emptied the backlog.
bool Listener::Accept(int listening, const Handover& handover) {
  for (size_t taken = 0; taken < capacity_; ++taken) {
    if (pollfd waiting = {.fd = listening, .events = POLLIN}; poll(&waiting, 1, 0) == 0) return true;
    if (!MakeRoom()) return false;
    SocketAddress peer;
    UniqueFd socket(accept4(listening, &peer.get(), &peer.length, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket.valid()) return false;
    SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    std::unique_lock lock(mutex_);
    const int copy = fcntl(socket.get(), F_DUPFD_CLOEXEC, 0);
    if (copy < 0) return false;
    Subscribe(epoll_, socket, EPOLLRDHUP, ++accepted_);
    const std::string name = HostPort::Of(peer.get()).ToString();
    connections_[accepted_] = {.socket = std::move(socket), .peer = name, .idle_since = Clock::now()};
    by_peer_[name] = accepted_;
    lock.unlock();
    handover(copy, peer);
  }
  return false;
}

bool Listener::MakeRoom() {
  const std::scoped_lock lock(mutex_);
  if (connections_.size() < capacity_) return true;
  const auto victim = std::ranges::min_element(connections_, {}, [](const auto& entry) {
    const Connection& connection = entry.second;
    return std::tuple(!connection.is_stranger, connection.calls > 0, connection.idle_since);
  });
  if (victim->second.calls > 0 || Clock::now() - victim->second.idle_since < kGrace) return false;
  Cut(victim);
  return true;
}

// Returns whether any stranger is connected.
bool Listener::LimitStrangersBytes() {
  const std::scoped_lock lock(mutex_);
  std::multimap<Bytes, Connections::iterator, std::greater<>> senders;
  Bytes total = 0;
  for (auto connection = connections_.begin(); connection != connections_.end(); ++connection) {
    if (!connection->second.is_stranger) continue;
    total += senders.emplace(BytesReceived(connection->second.socket), connection)->first;
  }
  for (auto largest = senders.begin(); total > kStrangersBytes; ++largest) {
    total -= largest->first;
    Cut(largest->second);
  }
  return !senders.empty();
}

void Listener::Forget(Connections::iterator connection) {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, connection->second.socket.get(), nullptr);
  const auto named = by_peer_.find(connection->second.peer);
  if (named != by_peer_.end() && named->second == connection->first) by_peer_.erase(named);
  connections_.erase(connection);
}

void Listener::Cut(Connections::iterator connection) {
  shutdown(connection->second.socket.get(), SHUT_RDWR);
  Forget(connection);
}

void Listener::CountCall(const std::string& peer, int change) {
  const std::scoped_lock lock(mutex_);
  const auto named = by_peer_.find(peer);
  if (named == by_peer_.end()) return;
  Connection& connection = connections_.at(named->second);
  // The call that ends may be one of an earlier connection from the same port.
  if (change < 0 && connection.calls == 0) return;
  connection.is_stranger = false;
  connection.calls += change;
  connection.idle_since = Clock::now();
}

}  // namespace orrery::server
