// Says which links a message crosses. The networks see a cluster through this alone, so each runs on a fabric and
// on a grid alike.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "engine/cluster/fabric/fabric.h"

namespace orrery::cluster {

using LinkId = uint32_t;

// One direction of a cable.
struct Link {
  NodeId from = 0;
  NodeId to = 0;
  double bytes_per_ns = 0;
  double latency_ns = 0;
  double slowdown = 1;  // what a fault has divided its rate by
};

// The header fields that choose among equal paths.
struct FlowLabel {
  NodeId source = 0;
  NodeId destination = 0;
  uint16_t source_port = 0;  // kFirstPath takes the first choice everywhere
  uint16_t destination_port = 0;
  uint32_t turn = 0;  // counting it up goes through all of the switches' equal choices

  FlowLabel Reversed() const { return {destination, source, destination_port, source_port, turn}; }
};

inline constexpr uint16_t kFirstPath = 0;
inline constexpr uint16_t kFirstSourcePort = 10000;
inline constexpr uint16_t kDestinationPort = 100;

// Not thread-safe: routes are worked out on demand.
class Router {
 public:
  virtual ~Router() = default;

  // Appends the links from one rank to another. Fails if there is no route.
  virtual absl::Status Route(const FlowLabel& label, std::vector<LinkId>& path) = 0;

  // Route() may add to them; a link's id never changes.
  std::span<const Link> links() const { return links_; }

  // False if the ports never change a route.
  virtual bool has_choices() const = 0;
  virtual bool IsSwitch(NodeId node) const = 0;

  // Divides the rate of the cable between two nodes by `factor`. Fails if there is none.
  absl::Status SlowDown(NodeId a, NodeId b, double factor);

 protected:
  // Every link that leaves `node`; none if there is no such node.
  virtual std::vector<LinkId> LinksFrom(NodeId node) = 0;

  void ReserveLinks(size_t count) { links_.reserve(count); }
  LinkId AddLink(const Link& link) {
    links_.push_back(link);
    return static_cast<LinkId>(links_.size() - 1);
  }

 private:
  std::vector<Link> links_;
};

}  // namespace orrery::cluster
