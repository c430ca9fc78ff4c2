#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/calibration/benchmark_log.h"
#include "engine/calibration/calibration.h"
#include "engine/calibration/curve_set.h"
#include "engine/cluster/nccl/tuner.h"
#include "engine/cluster/workload/workload.h"
#include "engine/core/statistics.h"
#include "engine/document/scalars.h"

namespace orrery::calibration {
namespace {

absl::StatusOr<Curve::Key> ParseTest(std::string_view name) {
  if (SameName(name, kSendReceive)) return Curve::Key{CollectiveKind::kBroadcast, true};
  ASSIGN_OR_RETURN(const CollectiveKind kind, cluster::ParseCollectiveKind(name));
  if (kind == CollectiveKind::kBarrier) return BadInput("nccl-tests has no benchmark of a barrier");
  return Curve::Key{kind};
}

// The bounds that the printed digits put on busbw / algbw, which depends only on the collective and the ranks.
struct FactorBounds {
  double low = 0;
  double high = HUGE_VAL;
};

FactorBounds BusFactorOf(const LogTable& table) {
  constexpr double kLastDigit = 0.00501;
  constexpr double kTimeRounding = 0.001;
  const BenchmarkRow row = std::ranges::max(table.rows, {}, [](const BenchmarkRow& one) { return one.bus_gb_per_s; });
  if (!row.bus_gb_per_s || row.bytes == 0) return {};
  const double rate = row.algorithm_gb_per_s.value_or(row.bytes / row.time_us / 1000);
  const double slack = row.algorithm_gb_per_s ? kLastDigit : rate * kTimeRounding;
  if (rate <= slack) return {};
  return {(*row.bus_gb_per_s - kLastDigit) / (rate + slack), (*row.bus_gb_per_s + kLastDigit) / (rate - slack)};
}

// The only rank count that gives such a factor; 0 if there are none or several.
uint32_t RanksWithFactor(CollectiveKind kind, FactorBounds bounds) {
  constexpr uint32_t kMostInferredRanks = 1024;
  uint32_t found = 0;
  for (uint32_t ranks = 2; ranks <= kMostInferredRanks; ++ranks) {
    const double factor = cluster::BusFactor(kind, ranks);
    if (factor >= bounds.low && factor <= bounds.high && std::exchange(found, ranks) != 0) return 0;
  }
  return found;
}

// Single sizes are noisy, so it takes the median of neighbouring ones: of all, and of the three largest.
absl::Status CheckAgreement(std::string_view first_place, const Curve& first, std::string_view second_place,
                            const Curve& second) {
  constexpr double kLargestRatio = 1.5;
  constexpr std::ptrdiff_t kLargeSizes = 3;
  std::vector<double> ratios;
  for (const Sample& sample : second.samples()) {
    if (sample.bytes < first.samples().front().bytes || sample.bytes > first.samples().back().bytes) continue;
    ratios.push_back(std::log(sample.ns / first.Time(sample.bytes)));
  }
  const double large = Median({ratios.end() - std::min(kLargeSizes, std::ssize(ratios)), ratios.end()});
  const double factor = std::exp(std::max(std::abs(large), std::abs(Median(ratios))));
  if (factor <= kLargestRatio) return absl::OkStatus();
  return BadInput(first_place, " and ", second_place, " disagree: both are ", first.name(), " on ", first.key().ranks,
                  " ranks, but one takes ", std::round(factor * 10) / 10,
                  " times as long; pass only the logs of the settings that your job uses");
}

class Fitter {
 public:
  explicit Fitter(const v1::CalibrateNetworkRequest& request) : request_(request) {}

  absl::StatusOr<v1::CalibrateNetworkResult> Fit(const JobContext& context) && {
    if (request_.logs().empty()) return BadInput("no benchmark log is given");
    if (!request_.collective().empty()) {
      ASSIGN_OR_RETURN(given_, At("`collective`", ParseTest(request_.collective())));
    }
    for (const v1::InputFile& file : request_.logs()) {
      if (context.stop.stop_requested()) return absl::CancelledError("cancelled");
      ASSIGN_OR_RETURN(const std::string text, ReadText(context.files, file));
      ASSIGN_OR_RETURN(const std::vector<LogTable> tables, ReadBenchmarkLog(file.name(), text, warnings_));
      for (const LogTable& table : tables) RETURN_IF_ERROR(AddTable(file.name(), table));
    }
    RETURN_IF_ERROR(CheckFlagsUsed());
    if (samples_.empty())
      return BadInput(request_.logs(0).name(), ": no table has a size above 0 on two or more ranks");
    Conclude();
    return std::move(result_);
  }

 private:
  absl::StatusOr<Curve::Key> KindOf(const std::string& place, const LogTable& table) {
    if (!table.test.empty()) return ParseTest(table.test);
    used_collective_ = true;
    if (given_) return *given_;
    if (BusFactorOf(table).low > 1.01) return Curve::Key{CollectiveKind::kAllReduce};  // no other exceeds 1
    return BadInput(place, ": the log does not name its collective; pass `collective` all_reduce, all_gather, ",
                    "reduce_scatter, all_to_all, broadcast, reduce, gather, scatter or sendrecv");
  }

  absl::StatusOr<uint32_t> RanksOf(const std::string& place, const LogTable& table, CollectiveKind kind) {
    if (table.ranks > 0) return table.ranks;
    const int position = unlisted_++;
    if (request_.worlds_size() == 1) return request_.worlds(0);
    if (position < request_.worlds_size()) return request_.worlds(position);
    const uint32_t ranks = request_.worlds().empty() ? RanksWithFactor(kind, BusFactorOf(table)) : 0;
    if (ranks == 0) {
      return BadInput(place,
                      ": the log does not list this table's ranks; pass `worlds` N, or one for each such table in ",
                      "order, as in `worlds` 8,16,32");
    }
    warnings_.Add(place, ": the log does not list its ranks; its bus bandwidth implies ", ranks);
    return ranks;
  }

  absl::Status AddTable(const std::string& file, const LogTable& table) {
    const std::string place = absl::StrCat(file, ":", table.rows[0].line);
    if (!table.test.empty() && !ParseTest(table.test).ok()) {
      warnings_.Add(place, ": left out, because ", Quoted(table.test), " is not a collective that can be simulated");
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(Curve::Key key, KindOf(place, table));
    ASSIGN_OR_RETURN(key.ranks, RanksOf(place, table, key.kind));
    if (key.ranks < 1 || key.ranks > cluster::kLargestWorld)
      return BadInput(place, ": needs 1 to ", cluster::kLargestWorld, " ranks");
    key.hosts = table.hosts;
    v1::BenchmarkTable& entry = *result_.add_tables();
    entry.set_file(file);
    entry.set_collective(key.pairwise ? kSendReceive : NameOf(key.kind));
    entry.set_ranks(key.ranks);
    entry.set_hosts(key.hosts);
    entry.set_rows(table.rows.size());

    std::vector<Sample> samples;
    for (const BenchmarkRow& row : table.rows) {
      if (row.bytes > 0) samples.push_back({row.bytes, row.time_us * 1000});  // size 0 sends nothing
    }
    if (samples.empty() || key.ranks == 1) {
      warnings_.Add(place, ": not fitted, because nothing was sent to another rank");
      return absl::OkStatus();
    }
    const FactorBounds printed = BusFactorOf(table);
    if (const double factor = cluster::BusFactor(key.kind, key.ranks);
        factor < printed.low * 0.98 || factor > printed.high * 1.02) {
      warnings_.Add(place, ": the bus bandwidth is not that of ", entry.collective(), " on ", key.ranks,
                    " ranks; check `collective` and `worlds`");
    }
    std::ranges::copy(samples, std::back_inserter(samples_[key]));
    Curve curve(key, std::move(samples));
    Describe(curve, entry);
    std::vector<std::pair<std::string, Curve>>& earlier = tables_[key];
    // A few tables stand for any number of repeats.
    constexpr size_t kMostCompared = 16;
    for (const auto& [other_place, other] : earlier) RETURN_IF_ERROR(CheckAgreement(other_place, other, place, curve));
    if (earlier.size() < kMostCompared) earlier.emplace_back(place, std::move(curve));
    return absl::OkStatus();
  }

  void Describe(const Curve& curve, v1::BenchmarkTable& entry) {
    const Curve::Key& key = curve.key();
    entry.set_latency_us(curve.line().latency_ns / 1000);
    entry.set_step_latency_us(entry.latency_us() /
                              (key.pairwise ? 1 : RingSteps(cluster::nccl::FunctionOf(key.kind), key.ranks)));
    if (curve.line().measured) entry.set_bus_gb_per_s(curve.BusGbPerS());
    const std::vector<double> errors = curve.HeldOutErrors();
    if (!errors.empty()) entry.set_held_out_error(Median(errors));
    errors_.insert(errors_.end(), errors.begin(), errors.end());
  }

  absl::Status CheckFlagsUsed() {
    if (given_ && !used_collective_) warnings_.Add("`collective` has no effect: every table names its own");
    if (!request_.worlds().empty() && unlisted_ == 0)
      warnings_.Add("`worlds` has no effect: every table lists its ranks");
    if (unlisted_ == 0 || request_.worlds_size() <= unlisted_) return absl::OkStatus();
    return BadInput("`worlds` has ", request_.worlds_size(), " values for ", Counted(unlisted_, "table"),
                    " without ranks");
  }

  void Conclude() {
    std::vector<Curve> curves;
    for (auto& [key, samples] : samples_) {
      if (!curves.empty() &&
          curves.back().key() == Curve::Key{key.kind, key.pairwise, key.ranks, curves.back().key().hosts}) {
        warnings_.Add(curves.back().name(), " on ", key.ranks, " ranks was measured on different numbers of hosts; ",
                      "predictions for ", key.ranks, " ranks use the fewest");
      }
      curves.emplace_back(key, std::move(samples));
    }
    if (std::ranges::all_of(curves, [](const Curve& curve) { return curve.key().hosts == 1; })) {
      warnings_.Add("all was measured within one host, which says nothing about the network between hosts");
    }
    v1::NetworkCalibration& network = *result_.mutable_calibration()->mutable_network();
    CurveSet(std::move(curves)).CopyTo(*network.mutable_curves());
    if (!errors_.empty()) {
      result_.set_held_out_error(Median(errors_));
      network.set_held_out_error(Median(errors_));
      network.set_held_out_mean_error(Mean(errors_));
    }
    warnings_.CopyTo(result_);
  }

  const v1::CalibrateNetworkRequest& request_;
  std::optional<Curve::Key> given_;
  bool used_collective_ = false;
  int unlisted_ = 0;  // tables without ranks
  std::map<Curve::Key, std::vector<Sample>> samples_;
  std::map<Curve::Key, std::vector<std::pair<std::string, Curve>>> tables_;  // with their places
  std::vector<double> errors_;
  Warnings warnings_;
  v1::CalibrateNetworkResult result_;
};

}  // namespace

absl::StatusOr<v1::CalibrateNetworkResult> CalibrateNetwork(const v1::CalibrateNetworkRequest& request,
                                                            const JobContext& context) {
  return Fitter(request).Fit(context);
}

}  // namespace orrery::calibration
