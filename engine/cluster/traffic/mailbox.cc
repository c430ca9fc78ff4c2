#include "engine/cluster/traffic/mailbox.h"

#include "absl/log/absl_check.h"

namespace orrery::cluster {
namespace {

constexpr Bytes kRendezvousRequestBytes = 8192;

}  // namespace

void Mailbox::Send(const Address& address, Bytes bytes, uint16_t source_port, const Event& delivered, double pace_ns) {
  const uint32_t id = Match(address, /*sending=*/true);
  Transfer& transfer = transfers_[id];
  transfer.message = {id, address.source, address.destination, source_port, bytes};
  transfer.delivered = delivered;
  transfer.sent = true;
  if (transfer.stage == Stage::kCleared) LaunchData(transfer, pace_ns);
}

void Mailbox::Stream(NodeId source, NodeId destination, Bytes bytes, const Event& delivered, double pace_ns) {
  const uint32_t id = transfers_.Acquire();
  transfers_[id] = {
      .message = {id, source, destination, kFirstSourcePort, bytes}, .delivered = delivered, .is_stream = true};
  LaunchData(transfers_[id], pace_ns);
}

std::optional<Event> Mailbox::Receive(const Address& address, const Event& received) {
  const uint32_t id = Match(address, /*sending=*/false);
  Transfer& transfer = transfers_[id];
  if (transfer.stage == Stage::kArrived) {
    transfers_.Release(id);
    return transfer.delivered;
  }
  transfer.received = received;
  transfer.posted = true;
  if (transfer.stage == Stage::kUnrequested) {
    transfer.stage = Stage::kRequestInFlight;
    Launch({id, address.destination, address.source, kFirstSourcePort, kRendezvousRequestBytes});
  }
  return std::nullopt;
}

Mailbox::Arrival Mailbox::Arrive(uint32_t message_id) {
  ABSL_CHECK(in_flight_ > 0);
  --in_flight_;
  Transfer& transfer = transfers_[message_id];
  if (transfer.stage == Stage::kRequestInFlight) {
    transfer.stage = Stage::kCleared;
    if (transfer.sent) LaunchData(transfer);
    return {};
  }
  transfer.stage = Stage::kArrived;
  if (transfer.is_stream) transfers_.Release(message_id);
  if (!transfer.posted) return {transfer.delivered};
  transfers_.Release(message_id);
  return {transfer.delivered, transfer.received};
}

uint32_t Mailbox::Match(const Address& address, bool sending) {
  const auto [entry, is_new] = unmatched_.try_emplace(address);
  Unmatched& waiting = entry->second;
  if (!is_new && transfers_[waiting.first].sent != sending) {
    const uint32_t id = waiting.first;
    waiting.first = transfers_[id].next_unmatched;
    if (waiting.first == kLast) unmatched_.erase(entry);
    return id;
  }
  const uint32_t id = transfers_.Acquire();
  transfers_[id] = {.stage = rendezvous_ ? Stage::kUnrequested : Stage::kCleared};
  (is_new ? waiting.first : transfers_[waiting.last].next_unmatched) = id;
  waiting.last = id;
  return id;
}

void Mailbox::LaunchData(Transfer& transfer, double pace_ns) {
  transfer.stage = Stage::kDataInFlight;
  Launch(transfer.message, pace_ns);
}

void Mailbox::Launch(const Message& message, double pace_ns) {
  ++in_flight_;
  ++messages_sent_;
  network_.Send(message, pace_ns);
}

}  // namespace orrery::cluster
