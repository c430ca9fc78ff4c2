#include "engine/calibration/measured_models.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/status.h"

namespace orrery::calibration {
namespace {

using cluster::Op;
using cluster::Rank;

uint32_t SpanOf(std::span<const Rank> members) {
  const auto [lowest, highest] = std::ranges::minmax(members);
  return highest - lowest + 1;
}

class CurveModel final : public cluster::CollectiveModel {
 public:
  explicit CurveModel(CurveSet curves) : curves_(std::move(curves)) {}

  absl::StatusOr<cluster::Cost> CollectiveCost(const Op& op, cluster::GroupId,
                                               std::span<const Rank> members) const override {
    if (members.size() < 2) return cluster::Cost();
    const Message message =
        MessageAmong(op.collective, members, static_cast<double>(SizeOf(op, members.size())), curves_.host_ranks());
    // Consecutive ranks grow out of a host as the measured ones would, which the range allows for. A strided group
    // has only the network.
    if (SpanOf(members) > members.size() && curves_.SpansHosts(message) && WithinOneHost(curves_.Nearest(message))) {
      return BadInput("ranks ", members[0], ", ", members[1], members.size() > 2 ? " and so on" : "",
                      " are on different hosts, but the calibration was measured within one; add a log of two or more "
                      "hosts, or describe the network with `cluster`");
    }
    return cluster::Cost{.time = ToDuration(curves_.Time(message))};
  }

  absl::StatusOr<cluster::Cost> SendCost(const Op& op, Rank from, Rank to) const override {
    const Op pair{.bytes = op.bytes, .kind = cluster::OpKind::kCollective, .collective = CollectiveKind::kBroadcast};
    return CollectiveCost(pair, cluster::kWorldGroup, std::array{from, to});
  }

 private:
  CurveSet curves_;
};

}  // namespace

Nanos ToDuration(double ns) { return std::llround(std::clamp<double>(ns, 1, cluster::kLongestOp)); }

std::shared_ptr<const cluster::CollectiveModel> ModelOfCurves(CurveSet curves) {
  return std::make_shared<CurveModel>(std::move(curves));
}

Message MessageOf(const cluster::Traffic& traffic) {
  return {traffic.kind, traffic.members, traffic.span, static_cast<double>(traffic.size)};
}

Message TracedMessage(const trace::Replay& replay, const trace::Exchange& exchange) {
  const std::vector<Rank>& members = replay.groups[exchange.group].members;
  return {exchange.kind, static_cast<uint32_t>(members.size()), SpanOf(members),
          static_cast<double>(exchange.size.value_or(0))};
}

CurveSet FitCurves(const trace::Replay& replay, const std::function<bool(uint32_t step)>& use) {
  std::map<Curve::Key, std::vector<Sample>> samples;
  // Without all members, each time may include a wait, so the shortest is the best guess.
  std::map<std::pair<Curve::Key, double>, double> bounds;
  for (const trace::Exchange& exchange : replay.exchanges) {
    if (!exchange.size || !use(exchange.step)) continue;
    const Message message = TracedMessage(replay, exchange);
    const CollectiveKind kind = message.kind == CollectiveKind::kBarrier ? CollectiveKind::kAllReduce : message.kind;
    // A trace does not name its hosts, but a group that is wider than any host has several.
    const uint32_t hosts =
        message.span > kUsualHostRanks ? std::min(message.ranks, (message.span - 1) / kUsualHostRanks + 1) : 0;
    const Curve::Key key{kind, replay.groups[exchange.group].is_pair, message.ranks, hosts};
    const auto ns = static_cast<double>(exchange.shortest);
    if (exchange.members.size() == message.ranks) {
      samples[key].push_back({message.bytes, ns});
    } else {
      double& least = bounds.try_emplace({key, message.bytes}, ns).first->second;
      least = std::min(least, ns);
    }
  }
  for (const auto& [place, ns] : bounds) samples[place.first].push_back({place.second, ns});
  std::vector<Curve> curves;
  for (auto& [key, list] : samples) curves.emplace_back(key, std::move(list)).MakeMonotonic();
  return CurveSet(std::move(curves));
}

cluster::Retiming OwnTiming(const trace::Replay& replay) {
  return [curves = FitCurves(replay)](Nanos recorded, const cluster::Traffic& was,
                                      const cluster::Traffic& is) -> absl::StatusOr<Nanos> {
    if (curves.empty()) {
      return BadInput("the trace has no communication that shows how fast its network is; describe one with ",
                      "`cluster`, `fabric` or `calibrations`");
    }
    const auto measured = static_cast<double>(recorded);
    const double before = curves.Time(MessageOf(was));
    const double after = curves.Time(MessageOf(is));
    // What made one instance slower than its curve is not multiplied with it.
    return ToDuration(after >= before ? measured + after - before : measured * after / before);
  };
}

}  // namespace orrery::calibration
