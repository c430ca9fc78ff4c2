// Joins the server to the engines. A new kind of job is a field in JobRequest and JobResult, and a case here.
#include "base/status.h"
#include "base/wire/messages.h"
#include "engine/calibration/calibration.h"
#include "engine/planning/planning.h"
#include "engine/simulate/simulate.h"
#include "engine/simulate/topology.h"
#include "engine/spot/spot.h"
#include "engine/trace/convert.h"
#include "engine/trace/summary.h"
#include "engine/training/training.h"
#include "orrery/v1/jobs.pb.h"
#include "server/daemon/daemon.h"

namespace orrery {
namespace {

absl::StatusOr<v1::JobResult> RunEngine(const v1::JobRequest& request, const JobContext& context) {
  v1::JobResult result;
  switch (request.kind_case()) {
    case v1::JobRequest::kSimulate: {
      ASSIGN_OR_RETURN(*result.mutable_simulate(), simulate::Simulate(request.simulate(), context));
      return result;
    }
    case v1::JobRequest::kTopology: {
      ASSIGN_OR_RETURN(*result.mutable_topology(), simulate::DescribeTopology(request.topology(), context));
      return result;
    }
    case v1::JobRequest::kSpot: {
      ASSIGN_OR_RETURN(*result.mutable_spot(), spot::Simulate(request.spot(), context));
      return result;
    }
    case v1::JobRequest::kSpotCompare: {
      ASSIGN_OR_RETURN(*result.mutable_spot_compare(), spot::Compare(request.spot_compare(), context));
      return result;
    }
    case v1::JobRequest::kSpotFit: {
      ASSIGN_OR_RETURN(*result.mutable_spot_fit(), spot::Fit(request.spot_fit(), context));
      return result;
    }
    case v1::JobRequest::kTraceSummary: {
      ASSIGN_OR_RETURN(*result.mutable_trace_summary(), trace::Summarise(request.trace_summary(), context));
      return result;
    }
    case v1::JobRequest::kTraceConvert: {
      ASSIGN_OR_RETURN(*result.mutable_trace_convert(), trace::Convert(request.trace_convert(), context));
      return result;
    }
    case v1::JobRequest::kCalibrateLink: {
      ASSIGN_OR_RETURN(*result.mutable_calibrate_link(), simulate::CalibrateLink(request.calibrate_link(), context));
      return result;
    }
    case v1::JobRequest::kCalibrateNetwork: {
      ASSIGN_OR_RETURN(*result.mutable_calibrate_network(),
                       calibration::CalibrateNetwork(request.calibrate_network(), context));
      return result;
    }
    case v1::JobRequest::kCalibrateStep: {
      ASSIGN_OR_RETURN(*result.mutable_calibrate_step(), simulate::CalibrateStep(request.calibrate_step(), context));
      return result;
    }
    case v1::JobRequest::kValidate: {
      ASSIGN_OR_RETURN(*result.mutable_validate(), calibration::Validate(request.validate(), context));
      return result;
    }
    case v1::JobRequest::kCalibrateRuns: {
      ASSIGN_OR_RETURN(*result.mutable_calibrate_runs(), calibration::CalibrateRuns(request.calibrate_runs(), context));
      return result;
    }
    case v1::JobRequest::kGenerate: {
      ASSIGN_OR_RETURN(*result.mutable_generate(), training::Generate(request.generate(), context));
      return result;
    }
    case v1::JobRequest::kPlan: {
      ASSIGN_OR_RETURN(*result.mutable_plan(), planning::Plan(request.plan(), context));
      return result;
    }
    case v1::JobRequest::kSweep: {
      ASSIGN_OR_RETURN(*result.mutable_sweep(), planning::Sweep(request.sweep(), context));
      return result;
    }
    case v1::JobRequest::kReport: {
      ASSIGN_OR_RETURN(*result.mutable_report(), planning::Report(request.report(), context));
      return result;
    }
    case v1::JobRequest::kGnnImport:  // These three go to a worker program instead.
    case v1::JobRequest::kGnnInfer:
    case v1::JobRequest::kGnnVerify:
    case v1::JobRequest::KIND_NOT_SET:
      break;
  }
  return absl::UnimplementedError("this server does not know that kind of job");
}

class Engines final : public server::JobRunner {
  absl::Status Check(const v1::JobRequest& request) const override {
    absl::Status status;
    if (request.has_sweep()) return status;  // A point past a limit costs only its row.
    for (const auto* run : PartsOf<v1::SimulateRequest>(request)) status.Update(simulate::CheckSize(*run));
    for (const auto* fabric : PartsOf<v1::FabricSource>(request)) status.Update(simulate::CheckSize(*fabric));
    for (const auto* scenario : PartsOf<v1::SpotRequest>(request)) status.Update(spot::CheckSize(*scenario));
    return status;
  }

  absl::StatusOr<v1::JobResult> Run(const v1::JobRequest& request, const JobContext& context) const override {
    return RunEngine(request, context);
  }
};

}  // namespace
}  // namespace orrery

int main(int argc, char** argv) { orrery::server::DaemonMain(argc, argv, orrery::Engines()); }
