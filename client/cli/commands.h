// The commands, one file each, but for those that share another's options. A new one is a function here and an entry in
// commands.cc. If it runs a new kind of job, it also has a Summary() here and a case in summary.cc, through which
// `orrery jobs` shows its results.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/command_line/command_line.h"
#include "client/cli/session.h"

namespace orrery::v1 {
class CalibrateLinkResult;
class CalibrateNetworkResult;
class CalibrateRunsResult;
class CalibrateStepResult;
class Calibration;
class CalibrationTarget;
class GenerateResult;
class GnnImportResult;
class GnnInferResult;
class GnnVerifyResult;
class LinkCalibration;
class NetworkCalibration;
class ParallelLayout;
class PlanResult;
class Prediction;
class ReportResult;
class RunTable;
class RunsCalibration;
class ServerStatus;
class SimulateRequest;
class SimulateResult;
class SpotCalibration;
class SpotCompareResult;
class SpotFitResult;
class SpotRequest;
class SpotResult;
class StepCalibration;
class SweepResult;
class TopologyResult;
class TraceConvertResult;
class TraceSummaryResult;
class RunFigures;
class TrainingFigures;
class ValidateResult;
}  // namespace orrery::v1

namespace orrery::cli {

inline constexpr const char* kCollectiveChoices =
    "all_reduce|all_gather|reduce_scatter|all_to_all|broadcast|reduce|gather|scatter|barrier";

// `orrery` with all of its commands. `session` must outlive it.
std::unique_ptr<Command> DeclareProgram(Session& session);

// Completes "Ended jobs are kept".
std::string RetentionText(const v1::ServerStatus& status);

void AddSimulateCommand(Command& program, Session& session);
void AddTopologyCommand(Command& program, Session& session);
void AddPlanCommand(Command& program, Session& session);
void AddSweepCommand(Command& program, Session& session);
void AddReportCommand(Command& program, Session& session);
void AddWorkloadCommand(Command& program, Session& session);
void AddTraceCommand(Command& program, Session& session);
void AddCalibrateCommand(Command& program, Session& session);
void AddValidateCommand(Command& program, Session& session);
void AddSpotCommand(Command& program, Session& session);
void AddCalibrationCommand(Command& program, Session& session);
void AddGnnCommand(Command& program, Session& session);
void AddJobsCommand(Command& program, Session& session);
void AddServerCommand(Command& program, Session& session);
void AddCompletionCommand(Command& program, Session& session);
void AddAdminCommand(Command& program, Session& session);

// `calibrate step`, which has the options of `simulate`.
void AddCalibrateStepCommand(Command& calibrate, Session& session);

// --name and --replace. `target` is called only if one of them is given.
void DeclareTarget(Command& command, const std::function<v1::CalibrationTarget*()>& target);

// Runs the setters of a command that has no action.
absl::Status ParseWords(Command& command, const std::vector<std::string>& words);

// The request that `orrery simulate` would make of these arguments, for a command that simulates on its own terms.
absl::StatusOr<v1::SimulateRequest> ParseSimulation(const std::vector<std::string>& arguments);

// The same for `orrery spot`.
absl::StatusOr<v1::SpotRequest> ParseSpot(const std::vector<std::string>& arguments);

// A result for people to read, the answer first.
std::string Summary(const v1::JobResult& result);
std::string Summary(const v1::GnnImportResult& result);
std::string Summary(const v1::GnnInferResult& result);
std::string Summary(const v1::GnnVerifyResult& result);
std::string Summary(const v1::SimulateResult& result);
std::string Summary(const v1::TopologyResult& result);
std::string Summary(const v1::TraceSummaryResult& result);
std::string Summary(const v1::TraceConvertResult& result);
std::string Summary(const v1::CalibrateLinkResult& result);
std::string Summary(const v1::CalibrateNetworkResult& result);
std::string Summary(const v1::CalibrateStepResult& result);
std::string Summary(const v1::ValidateResult& result);
std::string Summary(const v1::ParallelLayout& layout);
std::string Summary(const v1::Prediction& prediction);
std::string Summary(const v1::TrainingFigures& training);
std::string Summary(const v1::RunFigures& run);
std::string Summary(const v1::CalibrateRunsResult& result);
std::string Summary(const v1::GenerateResult& result);
std::string Summary(const v1::PlanResult& result);
std::string Summary(const v1::SweepResult& result);
std::string Summary(const v1::ReportResult& result);
std::string Summary(const v1::SpotResult& result);
std::string Summary(const v1::SpotCompareResult& result);
std::string Summary(const v1::SpotFitResult& result);

// What a stored calibration holds. A new kind has a case in summary.cc.
std::string Summary(const v1::Calibration& calibration);
std::string Summary(const v1::LinkCalibration& link);
std::string Summary(const v1::NetworkCalibration& network);
std::string Summary(const v1::StepCalibration& step);
std::string Summary(const v1::RunTable& table);
std::string Summary(const v1::RunsCalibration& runs);
std::string Summary(const v1::SpotCalibration& calibration);

}  // namespace orrery::cli
