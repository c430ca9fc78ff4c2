// Switches that store and forward, with one first-in, first-out queue for each port in a shared buffer. They pause
// their neighbours (PFC), mark packets that leave a long queue (ECN) and add telemetry.
//
// A switch is calm while its buffer is too empty to pause anything. Its ports then do not affect each other, so each
// sends its backlog only when the next packet joins it, or at the end of the tick. Otherwise the switch is pressed,
// and handles all events in order. Run() may be called for switches of different shards at once.
#pragma once

#include <vector>

#include "engine/cluster/network/packet/shared_buffer.h"
#include "engine/cluster/network/packet/wiring.h"

namespace orrery::cluster::packet {

class Switches {
 public:
  // PINT averages a port's load over `longest_round_trip`.
  Switches(const Scenario& scenario, const Router& router, Picos longest_round_trip, Wiring& wiring);

  // Handles the switch's events before `horizon`.
  void Run(Node& node, Picos horizon);

  bool pressed(NodeId node) const { return states_[node].pressed; }

  // The depths at which the link's queue starts to mark, and its packets press the switch that they reach.
  Bytes marks_above(LinkId link) const { return ports_[link].mark_above; }
  Bytes presses_above(LinkId link) const { return accounts_[link].calm; }

  // Of an empty queue: its peak since the last call, and what the history lacks of it.
  struct Flushed {
    Bytes peak = 0;
    QueueHistory::Stretch rest;
  };
  Flushed Flush(LinkId link);

  // Moves a port over a jump, and returns the history of its queue meanwhile.
  QueueHistory::Stretch Skip(LinkId link, Picos from, Picos time);

  // All queues must be empty.
  void Restart();

 private:
  struct alignas(64) State {
    SharedBuffer buffer;
    bool pressed = false;
    uint32_t paused_ports = 0;
    Bytes least_calm = INT64_MAX;  // of its ports
  };
  struct alignas(64) Port {
    Bytes queued = 0;
    Bytes mark_above = INT64_MAX;
    Bytes interval_peak = 0;
    Picos interval_end = 0;
    Bytes last_interval_peak = 0;
    Bytes peak = 0;
    bool has_marked = false;  // or had the chance to
  };
  struct PortSignals {
    EcnCurve ecn;
    double bytes_per_ps = 0;
    double utilization = 0;
    Picos last_sent_at = 0;
    Bytes last_sent_bytes = 0;
  };

  // Returns early if the switch becomes pressed.
  void RunCalm(Node& node, Picos horizon);
  void SendBacklog(LinkId link, Picos before);
  void SendBacklogs(Node& node, Picos before);
  void Press(Node& node);

  void RunPressed(Node& node, Picos horizon);
  void Arrive(LinkId link, State& state, Picos now);
  void Depart(LinkId link, State& state, Picos now);

  // True if the packet has left without a wait.
  bool PassThrough(Channel& out, const Packet& packet, Picos now);
  void Enqueue(LinkId link, const Packet& packet, Picos now);
  Packet Dequeue(LinkId link, Picos now);
  void Forward(Channel& out, const Packet& packet, Picos start);
  bool Marks(LinkId link);
  void Report(LinkId link, Packet packet, Picos now);
  void CloseInterval(LinkId link, Picos now);

  Wiring& wiring_;
  RateControl control_;
  bool reports_;
  bool acks_first_;
  bool keeps_history_;
  Picos longest_round_trip_;

  std::vector<State> states_;            // by node
  std::vector<BufferAccount> accounts_;  // by incoming link
  std::vector<Port> ports_;              // by outgoing link
  std::vector<PortSignals> signals_;     // the same
};

}  // namespace orrery::cluster::packet
