// A network as its measured curves show it: the time of any collective on any number of ranks.
//
// Other ranks are timed as NCCL would run them. A ring keeps the time of a step that moves a block of the same size,
// and has more steps. For the rest a time is split in two: what the curve's bandwidth explains keeps its bus
// bandwidth, and the latency grows as that of NCCL's algorithm does. A kind that was not measured takes the bus
// bandwidth of one that was.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/calibration/curve.h"

namespace google::protobuf {
template <typename Element>
class RepeatedPtrField;
}

namespace orrery::v1 {
class CollectiveCurve;
}

namespace orrery::calibration {

using CurveMessages = google::protobuf::RepeatedPtrField<v1::CollectiveCurve>;

inline constexpr uint32_t kUsualHostRanks = 8;

// A collective to be timed. A send with its receive is a broadcast between two.
struct Message {
  CollectiveKind kind = CollectiveKind::kAllReduce;
  uint32_t ranks = 2;
  uint32_t span = 2;  // from the first rank of its first host to its own highest
  double bytes = 0;   // as nccl-tests counts them

  auto operator<=>(const Message&) const = default;
};

Message MessageAmong(CollectiveKind kind, std::span<const uint32_t> members, double bytes, uint32_t host_ranks);

// Immutable.
class CurveSet {
 public:
  CurveSet() = default;
  explicit CurveSet(std::vector<Curve> curves);

  // Stored records can be edited and imported, so this checks them.
  static absl::StatusOr<CurveSet> Parse(const CurveMessages& messages);
  void CopyTo(CurveMessages& messages) const;

  const std::vector<Curve>& curves() const { return curves_; }
  bool empty() const { return curves_.empty(); }

  // The most ranks that a measured host had; the usual number if no curve shows that a host was full.
  uint32_t host_ranks() const { return host_ranks_; }
  bool SpansHosts(const Message& message) const { return message.span > host_ranks_; }
  // How many more of a host's ranks, and so of its NICs, carried the curve than carry the message.
  double LaneRatio(const Curve& curve, const Message& message) const;

  bool ScalesAsRing(const Curve& curve, const Message& message) const;

  // In ns. The set must not be empty.
  double Time(Message message) const;

  // The curve that Time() draws on most.
  const Curve& Nearest(const Message& message) const;

 private:
  // Those of the most similar kind, by ranks.
  std::vector<const Curve*> Candidates(const Message& message) const;

  double Transfer(const Curve& base, const Curve* other, const Message& message) const;

  std::vector<Curve> curves_;
  uint32_t host_ranks_ = kUsualHostRanks;
};

// Whether a curve was measured within one host. One that does not say is taken to be, up to the usual ranks.
bool WithinOneHost(const Curve& curve);

// Likewise within an NVLink domain of that many GPUs, which the hosts of a rack may share.
inline bool WithinDomain(const Curve& curve, uint32_t gpus) {
  return WithinOneHost(curve) || (curve.key().ranks <= gpus && gpus > 2 * kUsualHostRanks);
}

}  // namespace orrery::calibration
