#include "engine/calibration/curve_set.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>
#include <utility>

#include "absl/log/absl_check.h"
#include "base/status.h"
#include "engine/cluster/nccl/tuner.h"
#include "engine/cluster/workload/workload.h"
#include "orrery/v1/measurement.pb.h"

namespace orrery::calibration {
namespace {

// A barrier is an all-reduce of nothing.
CollectiveKind Timed(CollectiveKind kind) {
  return kind == CollectiveKind::kBarrier ? CollectiveKind::kAllReduce : kind;
}

bool IsHalfRing(CollectiveKind kind) {
  return kind == CollectiveKind::kAllGather || kind == CollectiveKind::kReduceScatter;
}

// 0 for the best stand-in.
int Dissimilarity(const Curve::Key& key, const Message& message) {
  const bool pair = message.kind == CollectiveKind::kBroadcast && message.ranks == 2;
  if (key.pairwise) return pair ? 0 : 5;
  if (key.kind == Timed(message.kind)) return 1;
  if (IsHalfRing(key.kind) && IsHalfRing(message.kind)) return 2;
  return key.kind == CollectiveKind::kAllReduce ? 3 : 4;
}

double Doublings(uint32_t from, uint32_t to) { return std::log2(static_cast<double>(to) / from); }

uint32_t HostsFor(uint32_t span, uint32_t host_ranks) { return (span - 1) / host_ranks + 1; }

uint32_t HostsOf(const Message& message, uint32_t host_ranks) {
  return std::min(message.ranks, HostsFor(message.span, host_ranks));
}

uint32_t HostsOf(const Curve::Key& key, uint32_t host_ranks) {
  return key.hosts > 0 ? std::min(key.hosts, key.ranks) : HostsFor(key.ranks, host_ranks);
}

// The least that NCCL needs on usual hardware. Only ratios of it are used.
double NcclLatency(CollectiveKind kind, uint32_t ranks, uint32_t hosts) {
  namespace nccl = cluster::nccl;
  constexpr nccl::Load kPaths{.local_path_ns = 500, .mean_network_path_ns = 2000, .longest_path_ns = 2000};
  static const nccl::Settings settings;
  const nccl::Function function = nccl::FunctionOf(kind);
  const nccl::Shape shape{ranks, hosts, ranks / hosts, HostsFor(ranks, hosts)};
  const auto latency = [&](nccl::Algorithm algorithm) {
    return LatencyNs(function, algorithm, nccl::Protocol::kLl, shape, kPaths, cluster::DomainWiring::kSwitch, settings);
  };
  if (IsPointToPoint(function)) return latency(nccl::Algorithm::kDirect);
  const double ring = latency(nccl::Algorithm::kRing);
  return function == nccl::Function::kAllReduce ? std::min(ring, latency(nccl::Algorithm::kTree)) : ring;
}

// The latency of `message` over that of `base`. `other` is a curve on fewer ranks, or null.
double LatencyGrowth(const Curve& base, const Curve* other, const Message& message, uint32_t host_ranks) {
  const auto expected = [&](const Curve::Key& key) {
    return NcclLatency(key.kind, key.ranks, HostsOf(key, host_ranks));
  };
  const double growth = NcclLatency(message.kind, message.ranks, HostsOf(message, host_ranks)) / expected(base.key());
  // Logs that start at a large size show no latency.
  constexpr double kSmall = 64 * kKiB;
  if (other == nullptr || growth <= 1 || std::max(base.samples()[0].bytes, other->samples()[0].bytes) > kSmall)
    return growth;
  // Two curves show how much of the latency grows on this network.
  const double expected_rise = 1 - expected(other->key()) / expected(base.key());
  if (expected_rise <= 0) return growth;
  const double rise = 1 - other->line().latency_ns / base.line().latency_ns;
  return 1 + (growth - 1) * std::clamp(rise / expected_rise, 0.5, 2.0);
}

absl::StatusOr<Curve> ParseCurve(const v1::CollectiveCurve& message) {
  Curve::Key key{CollectiveKind::kBroadcast, message.collective() == kSendReceive, message.ranks(), message.hosts()};
  if (!key.pairwise) {
    ASSIGN_OR_RETURN(key.kind, cluster::ParseCollectiveKind(message.collective()));
    key.kind = Timed(key.kind);
  }
  if (key.ranks < 2 || key.ranks > cluster::kLargestWorld)
    return BadInput("needs 2 to ", cluster::kLargestWorld, " ranks");
  if (message.points().empty()) return BadInput("has no points");
  std::vector<Sample> samples;
  for (const v1::CurvePoint& point : message.points()) {
    const double ns = point.time_us() * 1000;
    if (point.size_bytes() < 0 || !(ns >= 0.5 && ns <= cluster::kLongestOp)) {
      return BadInput(point.size_bytes(), " bytes in ", point.time_us(), " us cannot have been measured");
    }
    samples.push_back({static_cast<double>(point.size_bytes()), ns});
  }
  return Curve(key, std::move(samples));
}

}  // namespace

bool WithinOneHost(const Curve& curve) {
  return curve.key().hosts == 1 || (curve.key().hosts == 0 && curve.key().ranks <= kUsualHostRanks);
}

CurveSet::CurveSet(std::vector<Curve> curves) : curves_(std::move(curves)), host_ranks_(1) {
  std::ranges::stable_sort(curves_, {}, &Curve::key);
  for (const Curve& curve : curves_) {
    if (curve.key().hosts > 0) host_ranks_ = std::max(host_ranks_, HostsFor(curve.key().ranks, curve.key().hosts));
  }
  const auto fills_hosts = [](const Curve& curve) { return curve.key().hosts > 1; };
  if (std::ranges::none_of(curves_, fills_hosts)) host_ranks_ = std::max(host_ranks_, kUsualHostRanks);
}

Message MessageAmong(CollectiveKind kind, std::span<const uint32_t> members, double bytes, uint32_t host_ranks) {
  const auto [lowest, highest] = std::ranges::minmax(members);
  return {kind, static_cast<uint32_t>(members.size()), highest - lowest / host_ranks * host_ranks + 1, bytes};
}

double CurveSet::LaneRatio(const Curve& curve, const Message& message) const {
  const Curve::Key& key = curve.key();
  const uint32_t hosts = HostsOf(key, host_ranks_);
  // Between two ranks, and in an all-to-all, a rank has its own NIC anyway.
  if (hosts == 1 || !SpansHosts(message) || key.pairwise || key.kind == CollectiveKind::kAllToAll) return 1;
  const uint32_t lanes =
      message.kind == CollectiveKind::kAllToAll ? 1 : HostsFor(message.ranks, HostsOf(message, host_ranks_));
  return static_cast<double>(HostsFor(key.ranks, hosts)) / lanes;
}

bool CurveSet::ScalesAsRing(const Curve& curve, const Message& message) const {
  return IsHalfRing(message.kind) && IsHalfRing(curve.key().kind) && !WithinOneHost(curve) && SpansHosts(message);
}

double CurveSet::Transfer(const Curve& base, const Curve* other, const Message& message) const {
  const Curve::Key& key = base.key();
  const CollectiveKind kind = Timed(message.kind);
  if (key.pairwise && kind == CollectiveKind::kBroadcast && message.ranks == 2) return base.Time(message.bytes);
  // Nothing shows that more ranks in a host would find more NICs.
  const double bytes = message.bytes * std::max(LaneRatio(base, message), 1.0);
  if (ScalesAsRing(base, message)) {
    return base.Time(bytes * key.ranks / message.ranks) * (message.ranks - 1) / (key.ranks - 1);
  }
  // A bump is a poor choice of protocol, which on other ranks falls on other sizes.
  const double time = message.ranks == key.ranks ? base.Time(bytes) : base.SmoothTime(bytes);
  const double moving = std::min(time, bytes * base.line().ns_per_byte);
  return moving * cluster::BusFactor(kind, message.ranks) / cluster::BusFactor(key.kind, key.ranks) +
         (time - moving) * LatencyGrowth(base, other, message, host_ranks_);
}

absl::StatusOr<CurveSet> CurveSet::Parse(const CurveMessages& messages) {
  std::vector<Curve> curves;
  for (const v1::CollectiveCurve& message : messages) {
    ASSIGN_OR_RETURN(Curve curve, At(absl::StrCat("curve ", curves.size() + 1), ParseCurve(message)));
    curves.push_back(std::move(curve));
  }
  return CurveSet(std::move(curves));
}

void CurveSet::CopyTo(CurveMessages& messages) const {
  for (const Curve& curve : curves_) {
    v1::CollectiveCurve& message = *messages.Add();
    message.set_collective(curve.name());
    message.set_ranks(curve.key().ranks);
    message.set_hosts(curve.key().hosts);
    message.set_latency_us(curve.line().latency_ns / 1000);
    if (curve.line().measured) message.set_bus_gb_per_s(curve.BusGbPerS());
    for (const Sample& sample : curve.samples()) {
      v1::CurvePoint& point = *message.add_points();
      point.set_size_bytes(std::llround(sample.bytes));
      point.set_time_us(sample.ns / 1000);
    }
  }
}

std::vector<const Curve*> CurveSet::Candidates(const Message& message) const {
  ABSL_CHECK(!curves_.empty());
  // Links within a host and links between hosts say nothing about each other, whatever the kind.
  const auto unlikeness = [&](const Curve& curve) {
    const bool exact = curve.key().ranks == message.ranks && message.span == message.ranks;
    const bool other_side = !exact && WithinOneHost(curve) == SpansHosts(message);
    // A trace's all-reduce of a loss shows no bandwidth.
    const bool too_small = curve.samples().back().bytes <= kKiB && message.bytes > 64 * kKiB;
    return std::tuple(too_small, other_side, Dissimilarity(curve.key(), message), curve.key().kind,
                      std::round(std::abs(std::log2(LaneRatio(curve, message)))));
  };
  const auto least = unlikeness(*std::ranges::min_element(curves_, {}, unlikeness));
  std::vector<const Curve*> alike;
  for (const Curve& curve : curves_) {
    if (unlikeness(curve) == least) alike.push_back(&curve);
  }
  return alike;
}

const Curve& CurveSet::Nearest(const Message& message) const {
  const auto distance = [&](const Curve* curve) { return std::abs(Doublings(curve->key().ranks, message.ranks)); };
  return *std::ranges::min(Candidates(message), {}, distance);
}

double CurveSet::Time(Message message) const {
  if (message.ranks < 2) return 0;
  const std::vector<const Curve*> curves = Candidates(message);
  const auto above =
      std::ranges::lower_bound(curves, message.ranks, {}, [](const Curve* curve) { return curve->key().ranks; });
  if (above == curves.end()) return Transfer(*curves.back(), curves.size() > 1 ? curves.end()[-2] : nullptr, message);
  const double from_above = Transfer(**above, nullptr, message);
  if (above == curves.begin()) return from_above;
  const uint32_t fewer = above[-1]->key().ranks;
  return std::lerp(Transfer(*above[-1], nullptr, message), from_above,
                   Doublings(fewer, message.ranks) / Doublings(fewer, (*above)->key().ranks));
}

}  // namespace orrery::calibration
