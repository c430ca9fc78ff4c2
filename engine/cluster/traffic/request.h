// What ranks ask of the communication side of a simulation, and what they hear back.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/cluster/collective/plan.h"
#include "engine/cluster/network/network.h"

namespace orrery::cluster {

// Requests are numbered in the order they are made.
using Ticket = uint64_t;

struct Request {
  OpKind kind = OpKind::kCollective;  // or a send, or a receive
  Rank rank = 0;

  const Plan* plan = nullptr;  // of a collective, or of a send that is NCCL's
  uint32_t member = 0;         // the rank's index in plan->members
  uint32_t since_first = 0;    // how many requests ago the collective's first member made its own
  int32_t priority = 0;

  Rank peer = 0;
  int32_t tag = 0;
  Bytes bytes = 0;

  bool operator==(const Request&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const Request& request) {
    return H::combine(std::move(state), request.rank, request.plan, request.peer, request.tag, request.bytes);
  }
};

struct Completion {
  Ticket ticket = 0;
  Ticket cause = 0;  // for a receive, the send that it matched; otherwise `ticket`
};

}  // namespace orrery::cluster
