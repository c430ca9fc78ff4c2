// Routes over a fabric by fewest hops. Among equal next hops a node picks by a hash of the flow's label, from a
// list in the order that a breadth-first search from the destination reaches them, higher node ids first.
//
// Hosts never forward, so searches start at a destination's switch and serve all hosts on it. Each goes only as
// far as has been asked, which keeps neighbour traffic on a large torus cheap.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/cluster/routing/router.h"

namespace orrery::cluster {

// Cable c of the fabric has the links 2c, from its first node, and 2c + 1.
inline LinkId Opposite(LinkId link) { return link ^ 1; }

class EcmpRouter final : public Router {
 public:
  // `fabric` must outlive the router. No route takes the cable `cut`, whose links keep their ids. Each `seed`
  // gives other hashes.
  explicit EcmpRouter(const Fabric& fabric, std::pair<NodeId, NodeId> cut = {}, uint32_t seed = 0);

  absl::Status Route(const FlowLabel& label, std::vector<LinkId>& path) override;
  bool has_choices() const override { return has_choices_; }
  bool IsSwitch(NodeId node) const override { return fabric_.is_switch[node]; }

 private:
  static constexpr uint32_t kUnreachable = UINT32_MAX;

  struct Neighbour {
    NodeId node;
    LinkId link;
  };
  struct Visit {
    uint32_t distance;
    uint32_t order;
    uint32_t first_choice = 0;
    uint32_t choice_count = 0;  // 0 until the choices are first needed
  };
  struct Search {
    absl::flat_hash_map<NodeId, Visit> visits;
    std::vector<NodeId> reached;
    size_t expanded = 0;
    std::vector<LinkId> choices;
  };

  std::vector<LinkId> LinksFrom(NodeId node) override;

  // Null unless the switch hangs from one other, which leads further.
  const Neighbour* OnlyWayUp(NodeId from_switch) const;
  uint32_t Distance(NodeId from_switch, NodeId to_switch);
  std::span<const LinkId> NextHops(NodeId from_switch, NodeId to_switch);

  // False unless one switch clearly serves both ends. GPUs of a domain take its own, even if they share a leaf too.
  bool RouteOverSharedSwitch(const FlowLabel& label, std::vector<LinkId>& path) const;
  // Leaves in `choices_` the links from `at` that lead to the host `destination` in the fewest hops.
  void FindChoices(NodeId at, NodeId destination);

  const Fabric& fabric_;
  uint32_t salt_;
  // By node, in descending order of neighbour.
  std::vector<std::vector<Neighbour>> switches_next_to_;
  std::vector<std::vector<Neighbour>> hosts_next_to_;
  bool has_choices_ = false;

  NodeId first_switch_;
  std::vector<Search> search_from_;  // by node, from that one on
  size_t visit_count_ = 0;
  std::vector<LinkId> choices_;
};

}  // namespace orrery::cluster
