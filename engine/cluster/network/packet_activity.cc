#include "engine/cluster/network/packet_activity.h"

#include <algorithm>

namespace orrery::cluster {

void PacketActivity::Record(const MessageRecord& message) {
  if (messages.size() < kMostRecords) return messages.push_back(message);
  ++unrecorded_messages;
}

void PacketActivity::Record(const PauseRecord& pause) {
  if (pauses.size() < kMostRecords) return pauses.push_back(pause);
  ++unrecorded_pauses;
}

namespace {

void ForgetLesserHalf(absl::flat_hash_map<PacketActivity::Culprit, double>& queued_byte_ns) {
  if (queued_byte_ns.size() < kMostRecords) return;
  std::vector<double> amounts;
  amounts.reserve(queued_byte_ns.size());
  for (const auto& [culprit, amount] : queued_byte_ns) amounts.push_back(amount);
  const auto median = amounts.begin() + std::ssize(amounts) / 2;
  std::ranges::nth_element(amounts, median);
  absl::erase_if(queued_byte_ns, [&](const auto& entry) { return entry.second <= *median; });
}

}  // namespace

void PacketActivity::Blame(const Culprit& culprit, double byte_ns) {
  queued_byte_ns[culprit] += byte_ns;
  ForgetLesserHalf(queued_byte_ns);
}

void PacketActivity::Append(const PacketActivity& later, Nanos offset) {
  data_packets += later.data_packets;
  retransmissions += later.retransmissions;
  skipped_packets += later.skipped_packets;
  reused_transients += later.reused_transients;
  unrecorded_messages += later.unrecorded_messages;
  unrecorded_pauses += later.unrecorded_pauses;
  for (MessageRecord message : later.messages) {
    message.start += offset;
    Record(message);
  }
  for (const PauseRecord& pause : later.pauses) Record(PauseRecord{pause.time + offset, pause.link, pause.paused});
  queues.Append(later.queues, offset);
  for (const auto& [link, more] : later.links) {
    LinkCongestion& sum = links[link];
    sum.peak_queue = std::max(sum.peak_queue, more.peak_queue);
    sum.queued_byte_ns += more.queued_byte_ns;
    sum.marks += more.marks;
    sum.pauses += more.pauses;
    sum.paused_ns += more.paused_ns;
    sum.drops += more.drops;
  }
  // Only after all are in, because the order of a hash table differs from one process to the next.
  for (const auto& [culprit, byte_ns] : later.queued_byte_ns) queued_byte_ns[culprit] += byte_ns;
  ForgetLesserHalf(queued_byte_ns);
}

size_t PacketActivity::Footprint() const {
  return sizeof(*this) + messages.capacity() * sizeof(MessageRecord) + pauses.capacity() * sizeof(PauseRecord) +
         queues.Footprint() + links.capacity() * sizeof(*links.begin()) +
         queued_byte_ns.capacity() * sizeof(*queued_byte_ns.begin());
}

}  // namespace orrery::cluster
