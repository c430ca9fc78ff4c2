#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "engine/calibration/bandwidth_table.h"
#include "engine/cluster/fabric/reach.h"
#include "engine/cluster/simulation/simulation.h"
#include "engine/document/scalars.h"
#include "engine/formats/fabric_source.h"
#include "engine/formats/topology_text.h"
#include "engine/simulate/resolve.h"
#include "engine/simulate/simulate.h"

namespace orrery::simulate {
namespace {

constexpr uint32_t kMostHops = 64;
constexpr double kLongestLatencyNs = 1e10;

class LinkCalibrator {
 public:
  LinkCalibrator(const v1::CalibrateLinkRequest& request, const JobContext& context)
      : request_(request), context_(context) {}

  absl::StatusOr<v1::CalibrateLinkResult> Run() && {
    v1::LinkCalibration& link = *result_.mutable_calibration()->mutable_link();
    if (request_.has_bandwidth_table()) {
      ASSIGN_OR_RETURN(const std::string text, ReadText(context_.files, request_.bandwidth_table()));
      ASSIGN_OR_RETURN(const double rate, calibration::ReadLocalBandwidth(request_.bandwidth_table().name(), text));
      result_.set_local_memory_gb_per_s(rate);
      link.set_local_memory_gb_per_s(rate);
    }
    if (request_.has_latency_ns()) {
      RETURN_IF_ERROR(CalibrateLatency(link));
    } else if (!request_.has_bandwidth_table() || request_.hops() > 0 || request_.has_fabric() ||
               request_.has_collective() || request_.overhead_ns() != 0 || request_.reproduce()) {
      return BadInput(
          "give `latency_ns`, the measured time of a small collective; only `bandwidth_table` works without it");
    }
    warnings_.CopyTo(result_);
    return std::move(result_);
  }

 private:
  absl::Status CalibrateLatency(v1::LinkCalibration& link) {
    ASSIGN_OR_RETURN(const double measured,
                     At("`latency_ns`, in ns", CheckRange(request_.latency_ns(), 1, kLongestLatencyNs)));
    if (!(request_.overhead_ns() >= 0 && request_.overhead_ns() < measured)) {
      return BadInput("`overhead_ns` must be less than `latency_ns`, of which it is a part");
    }
    if (request_.has_fabric()) {
      ASSIGN_OR_RETURN(fabric_, LoadFabric(request_.fabric(), context_.files, warnings_));
    }
    v1::CollectiveWorkload& collective = *result_.mutable_collective() = request_.collective();
    if (collective.kind().empty()) collective.set_kind("all_reduce");
    if (collective.world() == 0) collective.set_world(fabric_ ? fabric_->rank_capacity() : 2);
    if (collective.world() < 2) return BadInput("a collective needs two or more ranks");
    if (collective.size_bytes() == 0) collective.set_size_bytes(uint64_t{8} * collective.world());
    RETURN_IF_ERROR(CountHops());

    const double on_links = measured - request_.overhead_ns();
    double latency = on_links / result_.hops();
    result_.set_link_latency_us(latency / 1000);
    result_.set_measured_us(measured / 1000);
    ASSIGN_OR_RETURN(const double predicted, Simulate(latency));
    result_.set_predicted_us((predicted + request_.overhead_ns()) / 1000);
    RETURN_IF_ERROR(Reproduce(on_links, latency, predicted));
    if (result_.has_reproducing_latency_us()) {
      link.set_link_latency_us(result_.reproducing_latency_us());
    } else if (request_.reproduce()) {
      return BadInput("no link latency reproduces `latency_ns`: the collective takes longer than that even on links ",
                      "without latency; check `size_bytes`, `world` and the rates of `fabric`");
    } else if (!request_.target().name().empty()) {
      RETURN_IF_ERROR(SpeedUpNccl(on_links, link));
    }
    if (!fabric_) {
      if (request_.reproduce()) warnings_.Add("`reproduce` has no effect: without `fabric` no topology is written");
      return absl::OkStatus();
    }
    if (request_.reproduce()) latency = result_.reproducing_latency_us() * 1000;
    for (Cable& cable : fabric_->cables) cable.delay_ns = latency;
    return context_.artifacts.Write("topology.txt", WriteTopologyText(*fabric_));
  }

  absl::Status CountHops() {
    if (request_.hops() > kMostHops) return BadInput("`hops` must lie between 1 and ", kMostHops);
    result_.set_hops(request_.hops());
    if (!fabric_)
      return result_.hops() > 0 ? absl::OkStatus()
                                : BadInput("give `hops`, or a topology to count them in with `fabric`");
    const uint32_t world = result_.collective().world();
    if (world > fabric_->rank_capacity()) {
      return BadInput("`world` is ", world, ", but ", fabric_->source, " has room for ",
                      Counted(fabric_->rank_capacity(), "rank"));
    }
    std::vector<NodeId> ranks(world);
    std::iota(ranks.begin(), ranks.end(), 0);
    if (const auto gap = FindGap(*fabric_, ranks))
      return BadInput(fabric_->source, ": no route joins rank ", gap->from, " and rank ", gap->to);
    const uint32_t counted = Diameter(*fabric_, ranks).value_or(0);
    if (result_.hops() == 0) result_.set_hops(counted);
    if (result_.hops() == 0) return BadInput(fabric_->source, " is too large to count hops in; give `hops`");
    if (counted > 0 && counted != result_.hops()) {
      warnings_.Add("`hops` is ", result_.hops(), ", but the ranks of ", fabric_->source, " are up to ", counted,
                    " apart");
    }
    return absl::OkStatus();
  }

  // As `orrery simulate` would. Without a fabric, the two links of one switch stand for the hops.
  absl::StatusOr<double> Simulate(double latency_ns, double nccl_scale = 1) const {
    v1::SimulateRequest run;
    *run.mutable_collective() = result_.collective();
    if (fabric_) *run.mutable_fabric() = request_.fabric();
    if (result_.has_local_memory_gb_per_s())
      run.mutable_overrides()->set_local_memory_gb_per_s(result_.local_memory_gb_per_s());
    ASSIGN_OR_RETURN(Resolved resolved, Resolve(run, context_));
    SetLinkLatency(fabric_ ? latency_ns : latency_ns * result_.hops() / 2, nccl_scale, resolved.scenario);
    ASSIGN_OR_RETURN(const Scenario scenario, WithTrunks(std::move(resolved.scenario)));
    ASSIGN_OR_RETURN(const Outcome outcome, RunSimulation(scenario, {.stop = context_.stop}, resolved.warnings));
    return static_cast<double>(outcome.critical_path.end());
  }

  // The time is nearly linear in the latency, so a few secants from latency 0 find it.
  absl::Status Reproduce(double wanted, double latency, double time) {
    ASSIGN_OR_RETURN(const double floor, Simulate(0));
    if (floor > wanted) return absl::OkStatus();
    for (int round = 0; round < 8 && time > floor && std::abs(time - wanted) > 1e-4 * wanted; ++round) {
      latency *= (wanted - floor) / (time - floor);
      ASSIGN_OR_RETURN(time, Simulate(latency));
    }
    result_.set_reproducing_latency_us(std::round(latency) / 1000);
    return absl::OkStatus();
  }

  // For a machine whose software alone is quicker than the usual NCCL's.
  absl::Status SpeedUpNccl(double wanted, v1::LinkCalibration& link) const {
    ASSIGN_OR_RETURN(const double floor, Simulate(0, 0));
    if (floor > wanted) {
      return BadInput("nothing reproduces `latency_ns`: the collective takes longer than that without any latency; ",
                      "check `size_bytes`, `world` and the rates of `fabric`");
    }
    double low = 0;
    double high = 1;
    while (high - low > 1e-4) {
      const double middle = std::midpoint(low, high);
      ASSIGN_OR_RETURN(const double time, Simulate(0, middle));
      (time > wanted ? high : low) = middle;
    }
    link.set_link_latency_us(0);
    link.set_nccl_latency_scale(low);
    return absl::OkStatus();
  }

  const v1::CalibrateLinkRequest& request_;
  const JobContext& context_;
  std::optional<Fabric> fabric_;
  Warnings warnings_;
  v1::CalibrateLinkResult result_;
};

}  // namespace

absl::StatusOr<v1::CalibrateLinkResult> CalibrateLink(const v1::CalibrateLinkRequest& request,
                                                      const JobContext& context) {
  return LinkCalibrator(request, context).Run();
}

}  // namespace orrery::simulate
