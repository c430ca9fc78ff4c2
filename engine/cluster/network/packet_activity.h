// What the packet network saw: messages, pauses, queues and whose packets filled them.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/cluster/network/queue_history.h"

namespace orrery::cluster {

struct MessageRecord {
  NodeId source = 0;
  NodeId destination = 0;
  uint16_t source_port = 0;
  Bytes bytes = 0;
  Nanos start = 0;
  Nanos duration = 0;
  Nanos unloaded = 0;  // one round trip, plus its packets at the slowest link's rate
};

// A PFC frame has reached the sending end of a link.
struct PauseRecord {
  Nanos time = 0;
  LinkId link = 0;
  bool paused = false;
};

struct LinkCongestion {
  Bytes peak_queue = 0;
  double queued_byte_ns = 0;  // the queue's depth, integrated over time
  uint64_t marks = 0;
  uint64_t pauses = 0;
  Nanos paused_ns = 0;
  uint64_t drops = 0;
};

// Settled rates are skipped for at most so many times as long as they have been watched.
inline constexpr double kMostSkippedShare = 64;

// Of each kind; those beyond are only counted.
inline constexpr size_t kMostRecords = 1'000'000;

// Not thread-safe.
struct PacketActivity {
  // A link, and the source and destination of messages that queued for it.
  using Culprit = std::tuple<LinkId, NodeId, NodeId>;

  void Record(const MessageRecord& message);
  void Record(const PauseRecord& pause);
  void Blame(const Culprit& culprit, double byte_ns);
  void Append(const PacketActivity& later, Nanos offset);

  // About the memory that it takes.
  size_t Footprint() const;

  uint64_t data_packets = 0;  // retransmissions included
  uint64_t retransmissions = 0;
  uint64_t skipped_packets = 0;  // of the data packets, in steady states
  uint64_t reused_transients = 0;
  uint64_t unrecorded_messages = 0;
  uint64_t unrecorded_pauses = 0;
  std::vector<MessageRecord> messages;
  std::vector<PauseRecord> pauses;
  QueueHistory queues;
  absl::flat_hash_map<LinkId, LinkCongestion> links;
  absl::flat_hash_map<Culprit, double> queued_byte_ns;  // the lesser half is forgotten when there are too many
};

}  // namespace orrery::cluster
