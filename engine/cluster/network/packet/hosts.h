// The hosts' NICs, one for each link. A NIC sends acknowledgements first, and then takes its queue pairs in turn, a
// packet each, as their windows and rates allow. After a loss a sender goes back to the first packet that is missing.
// Run() may be called for hosts of different shards at once.
#pragma once

#include <queue>
#include <vector>

#include "engine/cluster/network/packet/queue_pairs.h"

namespace orrery::cluster::packet {

inline constexpr uint32_t kMostTimeouts = 100;  // in a row

class Hosts {
 public:
  Hosts(const Transport& transport, Wiring& wiring, QueuePairs& pairs);

  // Its NIC must not have run past `now`.
  void Start(uint32_t pair, Picos now);

  // Handles the host's events before `horizon`.
  void Run(Node& node, Picos horizon);

  // Lets go of a packet that has reached its end. On its sender's thread, or between ticks.
  void Discard(const Packet& packet);

  uint32_t packets_per_ack() const { return packets_per_ack_; }
  uint64_t last_served(LinkId link) const { return nics_[link].last_served; }

  // How far a sender that goes at this rate may jump: not to its last packets, and not past its kernel's supply.
  Picos LongestSkip(uint32_t pair, double packets_per_ps, Picos now) const;

  // Move a queue pair's ends, and a NIC's alarms, over a jump.
  void Skip(uint32_t id, Picos time, uint32_t packets);
  void SkipAlarms(LinkId link, Picos time);

  void Restart();

 private:
  struct Alarm {
    Picos time;
    uint32_t pair;

    auto operator<=>(const Alarm&) const = default;
  };
  struct Turn {
    uint64_t order;
    uint32_t pair;
  };
  struct Nic {
    // Those that may send, oldest first. One that has waited gets its old place back, not the end of the line,
    // which changes times on tori by up to a fifth.
    std::vector<Turn> round;
    uint64_t started = 0;
    uint64_t last_served = 0;
    std::priority_queue<Alarm, std::vector<Alarm>, std::greater<>> alarms;
  };
  struct Stalls {
    uint64_t count = 0;
    Picos next_at = 0;
  };

  void Arrive(LinkId link, Shard& shard, Picos now);
  void Stall(LinkId link, Picos now);
  void ReceiveData(Packet& packet, Shard& shard, Picos now);
  bool Accept(Receiver& receiver, uint32_t sequence) const;
  void ReceiveAck(const Packet& packet, Picos now);
  void Release(uint32_t id, Shard& shard);

  // Sends the NIC's next packet if it is free, and sets its next chance.
  void Serve(LinkId link, Picos now);
  static void AwaitChance(const Channel& channel, const Nic& nic);
  void SendNext(Channel& channel, Nic& nic, LinkId link, Picos now);
  void SendData(Channel& channel, uint32_t id, uint32_t room, Picos now);

  // Puts a queue pair in its NIC's round, or sets its alarm, or leaves it to wait for an acknowledgement.
  void Place(uint32_t id, Picos now);
  void SetAlarm(uint32_t id, Picos time);
  void TimeOut(uint32_t id, Picos now);
  void Rewind(Sender& sender) const;

  // How many packets its window lets it send.
  uint32_t Room(const Sender& sender) const;
  Picos PacedUntil(const Sender& sender) const;
  // The time in which its kernel supplies a packet.
  double SupplyTime(const Sender& sender) const;

  const Transport& transport_;
  Wiring& wiring_;
  QueuePairs& pairs_;
  uint32_t header_bytes_;
  uint32_t ack_bytes_;
  uint32_t packets_per_ack_;
  bool carries_telemetry_;

  std::vector<Nic> nics_;       // by outgoing link
  std::vector<Stalls> stalls_;  // by node
};

}  // namespace orrery::cluster::packet
