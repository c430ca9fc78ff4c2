// What NCCL's kernels and proxy threads cost, beyond the links. Times are in microseconds and rates in GB/s.
#pragma once

#include <array>
#include <string_view>

#include "absl/status/statusor.h"
#include "engine/cluster/nccl/choice.h"

namespace orrery::cluster::nccl {

struct ByProtocol {
  double ll = 0;
  double ll128 = 0;
  double simple = 0;

  double operator[](Protocol protocol) const {
    return protocol == Protocol::kLl ? ll : protocol == Protocol::kLl128 ? ll128 : simple;
  }
};

// Efficiencies are shares of the rate that a ring under Simple gets from the same link.
struct Generation {
  std::string_view name;
  std::string_view gpus;  // their models, between spaces
  double channels = 0;    // of a kernel inside a domain
  ByProtocol launch_us;
  ByProtocol hop_us;   // of a ring or a chain, inside a domain
  double ll_rate = 0;  // the most that one channel moves under LL
  double ll128_rate = 0;
  double copy_rate = 0;  // of a rank's own block, from its input to its output
  double tree_efficiency = 0;
  double nvls_efficiency = 0;  // 0 if its switches cannot reduce
  double nvls_us = 0;
  double send_ll_us = 0;
  double send_us = 0;
  double send_ll_rate = 0;  // to each peer
  double send_efficiency = 0;
  double send_copy_rate = 0;
  double network_factor = 1;  // multiplies the times below
};

// The same for all generations.
struct NetworkCosts {
  ByProtocol ring_hop_us;
  ByProtocol tree_hop_us;
  ByProtocol post_us;  // the least that any step of a ring takes, once the CPU has to post for some
  double nvls_hop_us = 0;
  double nvls_rank_us = 0;  // for each GPU of the domain
  double pat_rank_us = 0;
  double send_hop_us = 0;
  double send_peer_us = 0;  // for each peer across the network
  double tree_efficiency = 0;
  double pat_efficiency = 0;
};

// A pipeline with latency L and transfer time B takes (L^q + B^q)^(1/q). At q = 1 they add. Below, filling and draining
// it costs more; above, steps hide each other's latency.
struct Exponents {
  double ring = 1;
  double network_ring = 1;
  double tree = 1;
  double nvls = 1;
  double direct = 1;
};

struct Constants {
  Generation gpu;
  NetworkCosts network;
  Exponents exponents;
};

// Of a generation's name, or of a text that holds one of its models, such as "H100 80GB".
absl::StatusOr<Constants> FindConstants(std::string_view name);

// For GPUs that nothing names.
Constants DefaultConstants();

}  // namespace orrery::cluster::nccl
