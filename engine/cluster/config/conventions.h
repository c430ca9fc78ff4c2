#pragma once

namespace orrery::cluster {

// The oddities of ASTRA-sim's timing that agreement with it requires. All are off in a physical model.
// docs/conventions.md explains each.
struct Conventions {
  bool full_last_chunk = false;        // a remainder costs one more whole chunk
  bool flat_subgroups = false;         // a sub-group is one ring with a 10 ns endpoint delay
  bool free_bandwidth = false;         // concurrent messages do not share an analytical link
  bool lowest_dimension_only = false;  // a message pays only for the lowest dimension that it crosses
  bool uneven_reductions = false;      // direct and halving-doubling skip reductions, and the tree adds one
  bool plain_trees = false;            // the two binary trees share inner nodes, and pass a chunk on whole
  bool long_ring_all_to_all = false;   // a ring all-to-all waits a full latency for each single block
  bool path_per_message = false;       // each message draws a new ECMP path
  bool whole_ns_packets = false;       // a packet's time on a link is rounded to whole ns
  bool replayed_broadcast = false;     // a broadcast with a recorded time takes that time and sends nothing

  static constexpr Conventions AstraSim() { return {true, true, true, true, true, true, true, true, true, true}; }
  static constexpr Conventions Physical() { return {}; }

  bool operator==(const Conventions&) const = default;
};

}  // namespace orrery::cluster
