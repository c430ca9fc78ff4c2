// A physical network: hosts (one GPU each), switches and the cables between them. Only switches forward.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace orrery::cluster {

using NodeId = uint32_t;

inline constexpr uint32_t kMostHosts = 1 << 20;
inline constexpr uint32_t kMostNodes = 1 << 22;
inline constexpr uint32_t kMostCables = 1 << 23;

// Full duplex: each direction has the whole rate.
struct Cable {
  NodeId a = 0;
  NodeId b = 0;
  double bits_per_second = 0;
  double delay_ns = 0;
  double error_rate = 0;  // the chance that a packet is lost

  bool operator==(const Cable&) const = default;
};

struct LinkType {
  double bits_per_second = 400e9;
  double delay_ns = 1000;
};

inline constexpr double kNvLinkDelayNs = 250;

enum class DomainWiring : uint8_t {
  kSwitch,  // NVSwitch
  kMesh,    // a cable between every two GPUs
  kPcie,    // one link for each GPU, which also carries its network traffic
};
inline constexpr std::array<std::string_view, 3> kDomainWiringNames = {"switch", "mesh", "pcie"};

// Consecutive GPUs that reach each other without the network: a host, or a rack of NVLink. NCCL calls it a node.
struct Domain {
  uint32_t gpus = 0;  // 0 if unknown
  DomainWiring wiring = DomainWiring::kSwitch;
};

struct Fabric {
  std::string source;  // the file's name or the generator's spec, for messages
  // By node. Rank r runs on node r, which has to be a host.
  std::vector<bool> is_switch;
  // At most one for each pair of nodes, and none from a node to itself.
  std::vector<Cable> cables;
  // The logical dimensions that suit a generated fabric; empty for one read from a file.
  std::vector<uint32_t> natural_dimensions;
  // How many listings in the file a later listing of the same pair replaced.
  uint32_t replaced_listings = 0;
  Domain domain;
  // Switches spread a message over all equal paths, where ECMP would pick one.
  bool adaptive = false;
  // The GPU's model, if the file names it.
  std::string gpu;

  uint32_t node_count() const { return static_cast<uint32_t>(is_switch.size()); }

  // How many ranks fit: the nodes before the first switch.
  uint32_t rank_capacity() const {
    uint32_t hosts = 0;
    while (hosts < node_count() && !is_switch[hosts]) ++hosts;
    return hosts;
  }
};

}  // namespace orrery::cluster
