// Accepts TCP connections for a server library, and keeps their number bounded.
//
// When it is full, a new connection takes the place of the oldest stranger: one on which no call has been admitted. So
// idle strangers neither use up the descriptors nor lock clients out. Without strangers, it takes that of the client
// that has been idle longest, which connects again when it needs to. Failing that, it waits in the kernel's backlog.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/address.h"
#include "base/os/file.h"
#include "base/units.h"

namespace orrery::server {

// Thread-safe. Each connection takes two descriptors.
class Listener {
 public:
  // Takes over a non-blocking socket, and must shut it down when it is done with it.
  using Handover = std::function<void(int socket, const SocketAddress& peer)>;

  // Past this many bytes from all strangers together, the one that has sent most is cut off.
  static constexpr Bytes kStrangersBytes = 32 * kMiB;

  // Listens on every address that the name has.
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(const HostPort& address, size_t capacity);
  ~Listener() { Stop(); }

  void Start(Handover handover);

  // Refuses new connections, and leaves the others to their owner.
  void Stop();

  // As it was given, but with the port that was bound.
  const HostPort& address() const { return address_; }

  // In digits, the addresses by which this host's programs can connect.
  absl::StatusOr<std::vector<HostPort>> Endpoints() const;

  // Around each admitted call. `peer` is in digits.
  void CallBegan(const std::string& peer) { CountCall(peer, 1); }
  void CallEnded(const std::string& peer) { CountCall(peer, -1); }

 private:
  using Clock = std::chrono::steady_clock;

  struct Connection {
    UniqueFd socket;  // Our own copy, since the owner's number may be in other use by the time we cut it.
    std::string peer;
    Clock::time_point idle_since;
    bool is_stranger = true;
    int calls = 0;
  };
  using Connections = std::map<uint64_t, Connection>;  // By order of arrival.

  explicit Listener(size_t capacity) : capacity_(capacity) {}

  void Run(const Handover& handover);
  bool Accept(int listening, const Handover& handover);
  bool MakeRoom();
  bool LimitStrangersBytes();
  void Forget(Connections::iterator connection);
  void Cut(Connections::iterator connection);
  void CountCall(const std::string& peer, int change);

  const size_t capacity_;
  HostPort address_;
  std::vector<HostPort> bound_;
  std::vector<UniqueFd> sockets_;
  UniqueFd epoll_;
  UniqueFd stop_;

  std::mutex mutex_;  // Guards the next three.
  Connections connections_;
  std::map<std::string, uint64_t> by_peer_;
  uint64_t accepted_ = 0;

  std::jthread thread_;
};

}  // namespace orrery::server
