#include "engine/calibration/doubt.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"

namespace orrery::calibration {
namespace {

// Small messages are all latency and large ones all bandwidth. In between, NCCL switches protocols and algorithms.
struct Regime {
  double noise;     // between runs of one benchmark
  double ranks;     // for twice the ranks
  double one_host;  // from within a host to between hosts
};
constexpr Regime kSmall{1.1, 1.2, 8};
constexpr Regime kMiddle{1.2, 1.7, 12};
constexpr Regime kLarge{1.02, 1.03, 5};
// A ring between hosts changes protocol at the same size for each rank, so it carries over far better.
constexpr double kRingRanks = 1.15;

// Measured times lie between the predicted one over `faster` and times `slower`. docs/collectives.md has the method.
struct Miss {
  double faster;
  double slower;
};
using MissByBand = std::array<Miss, 3>;  // under 1 MiB, to 64 MiB, and above
constexpr MissByBand kInDomain = {{{1.54, 1.64}, {1.3, 1.38}, {1.08, 1.24}}};
constexpr MissByBand kBetweenDomains = {{{1.54, 1.64}, {1.3, 1.38}, {1.22, 1.34}}};
constexpr MissByBand kOnPcie = {{{2, 4}, {2, 4}, {2, 4}}};
constexpr MissByBand kByDimension = {{{1.72, 5.2}, {1.2, 2.33}, {1.7, 1.22}}};

Miss MissOf(const Message& message, const DescribedLinks& links) {
  const MissByBand& misses = !links.by_nccl                                        ? kByDimension
                             : links.domain.wiring == cluster::DomainWiring::kPcie ? kOnPcie
                             : message.span > links.domain.gpus                    ? kBetweenDomains
                                                                                   : kInDomain;
  return misses[message.bytes < kMiB ? 0 : message.bytes <= 64 * kMiB ? 1 : 2];
}

const Regime& RegimeOf(const Message& message) {
  if (message.bytes < 64 * kKiB) return kSmall;
  return message.bytes / message.ranks >= 4 * kMiB ? kLarge : kMiddle;
}

double Combined(const std::array<double, Doubt::kCauseCount>& logarithms) {
  return std::exp(std::sqrt(std::inner_product(logarithms.begin(), logarithms.end(), logarithms.begin(), 0.0)));
}

// How many times the size would have to be halved or doubled to come as near to a measured one as any size
// is in the usual sweep by factors of two.
double SizeDistance(const Curve& curve, double bytes) {
  constexpr double kAllLatency = 4 * kKiB;  // sizes below this take the same time
  const auto octave = [&](double size) { return std::log2(std::max(size, kAllLatency)); };
  double nearest = HUGE_VAL;
  for (const Sample& sample : curve.samples())
    nearest = std::min(nearest, std::abs(octave(sample.bytes) - octave(bytes)));
  return std::max(nearest - 0.5, 0.0);
}

// As nccl-tests takes sizes: "8", "64K", "1G".
std::string SizeFlag(uint64_t bytes) {
  for (const auto& [shift, unit] : {std::pair(30, "G"), std::pair(20, "M"), std::pair(10, "K")}) {
    if (bytes >> shift != 0) return absl::StrCat(bytes >> shift, unit);
  }
  return absl::StrCat(bytes);
}

}  // namespace

Doubt::Doubt(const CurveSet& curves, const Message& message, const DescribedLinks& links)
    : message_(message), links_(links) {
  const Regime& regime = RegimeOf(message);
  // A curve scales only those described links that it used.
  const bool has_domains = links.domain.gpus > 1;
  if (curves.empty() ||
      (has_domains && WithinDomain(curves.Nearest(message), links.domain.gpus) == (message.span > links.domain.gpus))) {
    const Miss miss = MissOf(message, links);
    Set(kLinks, miss.faster, miss.slower);
    return;
  }
  nearest_ = &curves.Nearest(message);
  const Curve::Key& key = nearest_->key();
  Set(kNoise, regime.noise, regime.noise);

  const bool as_pair = key.pairwise && message.ranks == 2;
  const bool by_ring = curves.ScalesAsRing(*nearest_, message);
  const double doublings = as_pair ? 0 : std::abs(std::log2(static_cast<double>(message.ranks) / key.ranks));
  const double by_ranks = std::pow(by_ring ? std::min(kRingRanks, regime.ranks) : regime.ranks, std::sqrt(doublings));
  Set(kRanks, by_ranks, by_ranks);

  if (has_domains && message.span <= links.domain.gpus) {
    Set(kHosts, 1, 1);
  } else if (message.span > key.ranks && WithinOneHost(*nearest_) && (key.hosts == 1 || curves.SpansHosts(message))) {
    Set(kHosts, 1, regime.one_host);
  } else if (!WithinOneHost(*nearest_) && !curves.SpansHosts(message)) {
    Set(kHosts, regime.one_host, 1);
  } else {
    // A ring over two hosts crosses the network less often than one over more.
    const bool flatters = key.hosts == 2 && message.span > 2 * curves.host_ranks();
    Set(kHosts, 1 / std::min(curves.LaneRatio(*nearest_, message), 1.0), flatters ? 1.8 : 1);
  }
  const bool on_slope = nearest_->line().measured && &regime == &kLarge;
  const double by_size =
      std::pow(on_slope ? 1.02 : 1.4,
               std::sqrt(SizeDistance(*nearest_,
                                      message.bytes * (by_ring ? static_cast<double>(key.ranks) / message.ranks : 1))));
  Set(kSizes, by_size, by_size);

  if (key.kind != message.kind && message.kind != CollectiveKind::kBarrier) {
    // An all-to-all between hosts gets about one network card, where a ring gets them all.
    Set(kKind, 1.5, message.kind == CollectiveKind::kAllToAll ? 6 : 1.5);
  }
}

void Doubt::Set(Cause cause, double faster, double slower) {
  low_[cause] = std::log(faster);
  high_[cause] = std::log(slower);
}

double Doubt::low() const { return 1 / Combined(low_); }
double Doubt::high() const { return Combined(high_); }

std::string Doubt::Caveat(Cause cause) const {
  const std::string what = absl::StrCat(NameOf(message_.kind), " of ", FormatBytes(message_.bytes));
  switch (cause) {
    case kRanks:
      return absl::StrCat(what, " runs on ", message_.ranks, " ranks but was measured on ", nearest_->key().ranks,
                          &RegimeOf(message_) == &kMiddle && message_.kind == CollectiveKind::kAllReduce
                              ? ", and such mid-sized messages miss by half at eight times the scale"
                              : "");
    case kHosts:
      if (!WithinOneHost(*nearest_)) return "only two hosts were measured, which flatters the network between more";
      return absl::StrCat("the ", nearest_->key().ranks, " measured ranks ",
                          nearest_->key().hosts == 1 ? "share" : "probably share",
                          " one host, which says nothing about the network between hosts");
    case kSizes:
      return absl::StrCat("no size near the ", what, " was measured");
    case kKind:
      return absl::StrCat(NameOf(message_.kind), " was not measured, and is timed by ", nearest_->name());
    case kLinks:
      if (!links_.by_nccl) return absl::StrCat("the ", what, " runs by dimension, which is not how NCCL runs it");
      return absl::StrCat("no benchmark has checked this machine, and installations differ in their ", what);
    default:
      return absl::StrCat("the time of ", what, " varies from run to run");
  }
}

std::string Doubt::Remedy(Cause cause) const {
  constexpr uint32_t kTellingHosts = 4;
  const bool pair = message_.kind == CollectiveKind::kBroadcast && message_.ranks == 2;
  std::string_view test = pair ? kSendReceive : NameOf(message_.kind);
  if (message_.kind == CollectiveKind::kAllToAll) test = "alltoall";
  if (message_.kind == CollectiveKind::kBarrier) test = "all_reduce";
  const uint64_t largest = std::bit_ceil(static_cast<uint64_t>(std::max<double>(message_.bytes, kGiB)));
  const bool fewer_will_do = (cause == kHosts || cause == kLinks) && message_.ranks > kTellingHosts * kUsualHostRanks;
  return absl::StrCat(test, "_perf -b 8 -e ", SizeFlag(largest), " -f 2 of nccl-tests or rccl-tests on ",
                      message_.ranks, " ranks",
                      fewer_will_do ? absl::StrCat(", or at least on ", kTellingHosts, " hosts") : "",
                      "; pass its log to `orrery calibrate network`");
}

}  // namespace orrery::calibration
