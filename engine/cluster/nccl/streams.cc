#include "engine/cluster/nccl/streams.h"

#include <algorithm>
#include <vector>

#include "absl/log/absl_check.h"
#include "engine/cluster/nccl/double_tree.h"

namespace orrery::cluster::nccl {
namespace {

class StreamMaker {
 public:
  StreamMaker(const Communicator& communicator, Function function, StreamVisitor& visitor)
      : group_(communicator),
        shape_(communicator.shape()),
        ranks_(shape_.ranks),
        function_(function),
        visitor_(visitor) {}

  // Each channel is one flat ring that enters and leaves a domain once. With a root it is a chain.
  void Ring() const {
    const double share = rooted() ? 1 : (function_ == Function::kAllReduce ? 2 : 1) * (ranks_ - 1) / ranks_;
    const double lanes = shape_.fewest;
    // A GPU sends nothing inside its domain on the channels that leave through it.
    const bool all_leave = shape_.domains > 1 && shape_.fewest == shape_.most;
    InDomains([&](double) { return all_leave ? share * (lanes - 1) / lanes : share; });
    for (uint32_t from = 0; shape_.domains > 1 && from < shape_.domains; ++from) {
      const uint32_t to = (from + 1) % shape_.domains;
      if (!rooted() || !std::ranges::binary_search(group_.InDomain(to), group_.root())) OnLanes(from, to, share);
    }
  }

  // Up and down a chain in each domain.
  void Tree() const {
    InDomains([](double members) { return 2 * (members - 1) / members; });
    DoubleTrees();
  }

  // A GPU gives the switch all its data to add up, and then its part of the sums to multicast. Between domains that
  // part crosses NVLink once more.
  void Nvls() const {
    const double parts = function_ != Function::kAllReduce ? 0 : shape_.domains == 1 ? 1 : 2;
    InDomains([&](double members) { return 1 + parts / members; });
    DoubleTrees();
  }

  // Bruck's rounds in reverse, so that the farthest peer gets the fewest blocks.
  void Pat() const {
    const uint32_t count = shape_.domains;
    for (uint32_t distance = 1; distance < count; distance *= 2) {
      const uint32_t blocks = (count - 1 + distance) / (2 * distance);
      for (uint32_t from = 0; from < count; ++from) OnLanes(from, (from + distance) % count, blocks / ranks_);
    }
  }

  // With PXN a block first moves over NVLink to the GPU on its destination's lane.
  void AllToAll() const {
    const bool relays = group_.wiring() != DomainWiring::kPcie;
    InDomains([&](double members) { return (members - 1) / (relays ? members : ranks_); });
    std::vector<LaneEnd> ends(shape_.domains);
    for (uint32_t lane = 0; shape_.domains > 1 && lane < shape_.most; ++lane) {
      for (uint32_t index = 0; index < shape_.domains; ++index) {
        const std::span<const Rank> members = group_.InDomain(index);
        ends[index] = {members[lane % members.size()], static_cast<double>(members.size()) / ranks_,
                       lane < members.size()};
      }
      visitor_.AllPairs(ends);
    }
  }

  void FromRoot() const {
    for (const Rank rank : group_.ranks()) Add(group_.root(), rank, function_ == Function::kSend ? 1 : 1 / ranks_);
  }

 private:
  bool rooted() const { return function_ >= Function::kBroadcast; }

  // What flows to a root is what would flow from it, reversed.
  void Add(Rank from, Rank to, double share) const {
    if (rooted() && to == group_.root()) return;
    if (function_ == Function::kReduce || function_ == Function::kGather) std::swap(from, to);
    visitor_.Stream(from, to, share);
  }

  // `share(members)` is what each GPU sends. A switch makes its peer irrelevant; on a mesh, channels use all cables.
  template <typename Share>
  void InDomains(Share share) const {
    for (uint32_t index = 0; index < shape_.domains; ++index) {
      const std::span<const Rank> members = group_.InDomain(index);
      const size_t count = members.size();
      if (count == 1) continue;
      const size_t peers = group_.wiring() == DomainWiring::kMesh ? count - 1 : 1;
      const double each = share(static_cast<double>(count)) / static_cast<double>(peers);
      for (size_t i = 0; i < count; ++i) {
        for (size_t ahead = 1; ahead <= peers; ++ahead) Add(members[i], members[(i + ahead) % count], each);
      }
    }
  }

  void OnLanes(uint32_t from, uint32_t to, double share) const {
    const std::span<const Rank> sources = group_.InDomain(from);
    const std::span<const Rank> destinations = group_.InDomain(to);
    for (uint32_t lane = 0; lane < shape_.fewest; ++lane) Add(sources[lane], destinations[lane], share / shape_.fewest);
  }

  void DoubleTrees() const {
    for (const bool second : {false, true}) {
      for (uint32_t child = 0; child < shape_.domains; ++child) {
        const std::optional<uint32_t> parent = ParentInDoubleTree(child, shape_.domains, second);
        if (!parent) continue;
        for (uint32_t lane = 0; lane < shape_.fewest; ++lane) {
          visitor_.TwoWayStream(group_.InDomain(child)[lane], group_.InDomain(*parent)[lane], 0.5 / shape_.fewest);
        }
      }
    }
  }

  const Communicator& group_;
  const Shape& shape_;
  double ranks_;
  Function function_;
  StreamVisitor& visitor_;
};

}  // namespace

void StreamVisitor::TwoWayStream(Rank a, Rank b, double share) {
  Stream(a, b, share);
  Stream(b, a, share);
}

void StreamVisitor::AllPairs(std::span<const LaneEnd> ends) {
  for (size_t from = 0; from < ends.size(); ++from) {
    for (size_t ahead = 1; ahead < ends.size(); ++ahead) {
      const LaneEnd& to = ends[(from + ahead) % ends.size()];
      if (to.receives) Stream(ends[from].rank, to.rank, ends[from].share);
    }
  }
}

void VisitStreams(const Communicator& communicator, Function function, Algorithm algorithm, StreamVisitor& visitor) {
  ABSL_CHECK(IsPointToPoint(function) == (algorithm == Algorithm::kDirect));
  const StreamMaker maker(communicator, function, visitor);
  switch (algorithm) {
    case Algorithm::kRing:
      return maker.Ring();
    case Algorithm::kTree:
      return maker.Tree();
    case Algorithm::kNvls:
    case Algorithm::kNvlsTree:
      return maker.Nvls();
    case Algorithm::kPat:
      return maker.Pat();
    case Algorithm::kDirect:
      return function == Function::kAllToAll ? maker.AllToAll() : maker.FromRoot();
  }
}

}  // namespace orrery::cluster::nccl
