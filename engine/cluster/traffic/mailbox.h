#pragma once

#include <optional>

#include "absl/container/flat_hash_map.h"
#include "engine/cluster/network/network.h"
#include "engine/core/slot_pool.h"

namespace orrery::cluster {

// Sends and receives with equal addresses pair off in order.
struct Address {
  uint32_t owner = 0;
  NodeId source = 0;
  NodeId destination = 0;
  uint32_t channel = 0;
  uint64_t tag = 0;

  bool operator==(const Address&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const Address& address) {
    return H::combine(std::move(state), uint64_t{address.source} << 32 | address.destination,
                      (uint64_t{address.owner} << 32 | address.channel) + address.tag * 0x9e3779b97f4a7c15);
  }
};

// Matches sends with receives, and puts their messages on the network. Data leaves at once, unless `rendezvous`
// makes it wait for a request from the receiver. Not thread-safe.
class Mailbox {
 public:
  Mailbox(Network& network, bool rendezvous) : network_(network), rendezvous_(rendezvous) {}

  // Each side leaves an event, which comes back from Arrive().
  void Send(const Address& address, Bytes bytes, uint16_t source_port, const Event& delivered, double pace_ns = 0);
  // A message that needs no receive.
  void Stream(NodeId source, NodeId destination, Bytes bytes, const Event& delivered, double pace_ns);

  // If the message is there already, returns its sender's event and keeps nothing.
  std::optional<Event> Receive(const Address& address, const Event& received);

  struct Arrival {
    std::optional<Event> delivered;
    std::optional<Event> received;
  };
  Arrival Arrive(uint32_t message_id);

  // A hint that the message will soon arrive.
  void Expect(uint32_t message_id) const { __builtin_prefetch(&transfers_[message_id]); }

  uint64_t in_flight() const { return in_flight_; }
  uint64_t messages_sent() const { return messages_sent_; }
  bool empty() const { return transfers_.in_use() == 0; }

 private:
  static constexpr uint32_t kLast = UINT32_MAX;

  enum class Stage : uint8_t { kUnrequested, kRequestInFlight, kCleared, kDataInFlight, kArrived };

  struct alignas(64) Transfer {
    Message message;
    Event delivered;
    Event received;
    uint32_t next_unmatched = kLast;
    Stage stage = Stage::kCleared;
    bool sent = false;
    bool posted = false;
    bool is_stream = false;
  };
  // All sends or all receives.
  struct Unmatched {
    uint32_t first;
    uint32_t last;
  };

  // The oldest transfer at `address` that lacks this side, or else a new one.
  uint32_t Match(const Address& address, bool sending);
  void LaunchData(Transfer& transfer, double pace_ns = 0);
  void Launch(const Message& message, double pace_ns = 0);

  Network& network_;
  bool rendezvous_;
  SlotPool<Transfer> transfers_;
  absl::flat_hash_map<Address, Unmatched> unmatched_;
  uint64_t in_flight_ = 0;
  uint64_t messages_sent_ = 0;
};

}  // namespace orrery::cluster
