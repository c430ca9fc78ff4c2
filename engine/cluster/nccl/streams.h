// The traffic of an algorithm. NCCL pipelines its slices, so an edge of a ring or a tree is one long stream. Channels
// differ only in which GPU of a domain talks to the network, so the streams of all channels are summed: a GPU has one
// to its domain, and one to each neighbour on its lane. Lane j is the j-th member of every domain.
#pragma once

#include <span>

#include "engine/cluster/nccl/choice.h"
#include "engine/cluster/nccl/communicator.h"

namespace orrery::cluster::nccl {

// One domain's end of a lane in an all-to-all.
struct LaneEnd {
  Rank rank = 0;
  double share = 0;       // that it sends to each other end that receives
  bool receives = false;  // false if it stands in for a member that the domain lacks
};

// A share is a multiple of the collective's size, as nccl-tests counts that.
class StreamVisitor {
 public:
  virtual ~StreamVisitor() = default;
  virtual void Stream(Rank source, Rank destination, double share) = 0;
  // The same share each way.
  virtual void TwoWayStream(Rank a, Rank b, double share);
  // These streams are many, so a visitor may prefer to sum them.
  virtual void AllPairs(std::span<const LaneEnd> ends);
};

// The algorithm must be able to run the function there. A send goes from the root to the other member.
void VisitStreams(const Communicator& communicator, Function function, Algorithm algorithm, StreamVisitor& visitor);

}  // namespace orrery::cluster::nccl
