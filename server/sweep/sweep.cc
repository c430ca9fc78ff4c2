#include "server/sweep/sweep.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <numeric>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/messages.h"
#include "base/wire/planning_figures.h"
#include "engine/core/discarded_artifacts.h"
#include "engine/core/parallel.h"
#include "orrery/v1/jobs.pb.h"
#include "server/execution/execution.h"
#include "server/execution/job_folder.h"
#include "server/sweep/slurm.h"

namespace orrery::server {
namespace {

constexpr int kMostSlurmTries = 3;

std::string Csv(const v1::SweepResult& result) {
  std::vector<std::string> figures;
  for (const v1::SweepRow& row : result.rows()) {
    for (const v1::Figure& figure : row.figures()) {
      if (std::ranges::find(figures, figure.name()) == figures.end()) figures.push_back(figure.name());
    }
  }
  const auto field = [](std::string* out, const std::string& text) { *out += CsvField(text); };
  std::vector<std::string> cells = AxisHeadings(result);
  cells.insert(cells.end(), figures.begin(), figures.end());
  std::string csv = absl::StrCat(absl::StrJoin(cells, ",", field), ",error\n");
  for (const v1::SweepRow& row : result.rows()) {
    cells.assign(row.values().begin(), row.values().end());
    for (const std::string& name : figures) {
      const auto found = std::ranges::find(row.figures(), name, &v1::Figure::name);
      cells.push_back(found == row.figures().end() ? "" : absl::StrFormat("%.15g", found->value()));
    }
    absl::StrAppend(&csv, absl::StrJoin(cells, ",", field), ",", CsvField(row.error()), "\n");
  }
  return csv;
}

// Warnings that differ only in their numbers are of one kind, for which the first stands.
void SumUpWarnings(v1::SweepResult& result) {
  constexpr size_t kMostKinds = 5;
  struct Tally {
    std::string first;
    int points = 0;
    int last_point = -1;
    bool varies = false;
  };
  std::map<std::string, Tally> by_words;
  for (int point = 0; point < result.rows_size(); ++point) {
    for (const std::string& warning : result.rows(point).warnings()) {
      std::string words = warning;
      std::erase_if(words, [](char c) { return (c >= '0' && c <= '9') || c == '.'; });
      Tally& kind = by_words.try_emplace(words, warning).first->second;
      kind.points += std::exchange(kind.last_point, point) == point ? 0 : 1;
      kind.varies |= warning != kind.first;
    }
  }
  std::vector<Tally> kinds;
  kinds.reserve(by_words.size());
  for (auto& [words, kind] : by_words) kinds.push_back(std::move(kind));
  std::ranges::stable_sort(kinds, std::greater(), &Tally::points);
  for (const Tally& kind : std::span(kinds).first(std::min(kinds.size(), kMostKinds))) {
    result.add_warnings(absl::StrCat(kind.points, " of ", result.rows_size(), " points",
                                     kind.varies ? ", such as: " : ": ", kind.first));
  }
  if (kinds.size() > kMostKinds)
    result.add_warnings("there are more warnings; each row of the whole result has its own");
}

class SweepJob {
 public:
  SweepJob(const v1::JobRequest& request, Path folder, const JobContext& context)
      : request_(request), folder_(std::move(folder)), context_(context), missing_(request_.sweep().points_size()) {
    std::iota(missing_.begin(), missing_.end(), 0);
    *result_.mutable_axes() = request_.sweep().axes();
    for (const v1::SweepPoint& point : request_.sweep().points())
      *result_.add_rows()->mutable_values() = point.values();
  }

  // Takes the rows of earlier attempts.
  absl::Status Resume() {
    RETURN_IF_ERROR(Gather());
    result_.set_resumed_points(result_.rows_size() - missing_.size());
    return absl::OkStatus();
  }

  absl::Status RunLocally(const Compute& compute) {
    JobContext outer = context_;
    outer.progress = [&](std::string_view stage, double fraction) {
      context_.progress(stage, 1 - (1 - fraction) * static_cast<double>(missing_.size()) / result_.rows_size());
    };
    DiscardedArtifacts discarded;
    const JobContext inner = {
        .files = context_.files,
        .artifacts = discarded,
        .stop = context_.stop,
        .threads = std::max(1, context_.threads / std::max(1, static_cast<int>(missing_.size())))};
    return ParallelFor(outer, "sweeping", std::ssize(missing_), [&](int64_t i) -> absl::Status {
      const int point = missing_[i];
      return Keep(point, Computed(compute, RequestOf(point), inner));
    });
  }

  absl::Status RunAlone(const Execution& execution, size_t count) {
    DiscardedArtifacts discarded;
    const JobContext quiet = {.files = context_.files, .artifacts = discarded, .stop = context_.stop};
    for (size_t i = 0; i < std::min(missing_.size(), count); ++i) {
      RETURN_IF_ERROR(Keep(missing_[i], execution.InChild(RequestOf(missing_[i]), quiet)));
      context_.progress("sweeping point by point",
                        1 - static_cast<double>(missing_.size() - i - 1) / result_.rows_size());
    }
    return absl::OkStatus();
  }

  absl::Status RunOnSlurm(const std::vector<Path>& allowed_roots) {
    const SlurmArrays slurm(folder_, request_.sweep().slurm(), allowed_roots);
    absl::Status status = RunArrays(slurm);
    // After a shortage the job runs again, and takes its arrays up.
    if (!status.ok() && !IsShortage(status)) slurm.Cancel();
    return status;
  }

  size_t missing() const { return missing_.size(); }

  absl::StatusOr<v1::JobResult> Finish() && {
    if (std::ranges::none_of(result_.rows(), &std::string::empty, &v1::SweepRow::error)) return EveryPointFailed();
    SumUpWarnings(result_);
    RETURN_IF_ERROR(context_.artifacts.Write("sweep.csv", Csv(result_)));
    v1::JobResult result;
    *result.mutable_sweep() = std::move(result_);
    return result;
  }

 private:
  absl::Status RunArrays(const SlurmArrays& slurm) {
    const auto tick = [&] {
      RETURN_IF_ERROR(Gather());
      context_.progress("on Slurm", 1 - static_cast<double>(missing_.size()) / result_.rows_size());
      return absl::OkStatus();
    };
    ASSIGN_OR_RETURN(const bool begun, IsPresent(folder_ / kRequestFile));
    RETURN_IF_ERROR(begun ? slurm.Await(context_.stop, tick) : tick());
    RETURN_IF_ERROR(WriteJobFolder(folder_, request_, context_.files));
    std::vector<int> tries(result_.rows_size());
    while (!missing_.empty()) {
      const std::span tasks = std::span(missing_).first(std::min(missing_.size(), SlurmArrays::kMaxQueuedTasks));
      for (const int point : tasks) {
        RETURN_IF_ERROR(WriteFile(FolderOf(point) / kRequestFile, RequestOf(point).SerializeAsString()));
        std::error_code exists;
        std::filesystem::create_directory_symlink(Path("..") / kInputsFolder, FolderOf(point) / kInputsFolder, exists);
        ++tries[point];
      }
      RETURN_IF_ERROR(slurm.Submit(tasks));
      RETURN_IF_ERROR(slurm.Await(context_.stop, tick));
      std::erase_if(missing_, [&](int point) {
        if (tries[point] < kMostSlurmTries) return false;
        Fail(point, absl::InternalError(absl::StrCat("its Slurm task failed ", kMostSlurmTries, " times; in the last, ",
                                                     slurm.LogOf(point))));
        return true;
      });
    }
    return absl::OkStatus();
  }

  absl::Status EveryPointFailed() const {
    constexpr size_t kMaxCauses = 10;
    std::string message = "every point of the sweep failed";
    std::set<std::string_view> causes;
    for (const v1::SweepRow& row : result_.rows()) {
      if (causes.size() == kMaxCauses || !causes.insert(row.error()).second) continue;
      std::vector<std::string> settings;
      settings.reserve(row.values_size());
      for (int i = 0; i < row.values_size(); ++i) settings.push_back(absl::StrCat(result_.axes(i), "=", row.values(i)));
      absl::StrAppend(&message, "\n  ", absl::StrJoin(settings, " "), ": ", row.error());
    }
    return {failure_code_, message};
  }

  Path FolderOf(int point) const { return folder_ / absl::StrCat(point); }

  v1::JobRequest RequestOf(int point) const {
    v1::JobRequest one;
    *one.mutable_sweep()->add_points() = request_.sweep().points(point);
    const auto& shared = request_.sweep().calibrations();
    for (v1::CalibrationReference* reference : PartsOf<v1::CalibrationReference>(one)) {
      const auto found = std::ranges::find(shared, reference->name(), &v1::Calibration::name);
      if (!reference->has_record() && found != shared.end()) *reference->mutable_record() = *found;
    }
    return one;
  }

  // False for what a crash cut short, or is still being written.
  bool Take(int point, std::string_view bytes) {
    v1::JobResult one;
    if (!one.ParseFromString(bytes) || one.sweep().rows_size() != 1) return false;
    *result_.mutable_rows(point) = one.sweep().rows(0);
    return true;
  }

  void Fail(int point, const absl::Status& cause) {
    result_.mutable_rows(point)->set_error(ToValidUtf8(cause.message()));
    failure_code_ = cause.code();
  }

  absl::Status Keep(int point, const absl::StatusOr<std::string>& bytes) {
    if (context_.stop.stop_requested()) return absl::CancelledError("cancelled");
    if (bytes.ok() && Take(point, *bytes)) return WriteFile(FolderOf(point) / kResultFile, *bytes);
    if (IsShortage(bytes.status())) return bytes.status();
    const absl::Status cause = bytes.ok() ? absl::DataLossError("its result is damaged") : bytes.status();
    Fail(point, cause);
    return WriteFile(FolderOf(point) / kErrorFile, ToJobError(cause).SerializeAsString());
  }

  // A point whose files cannot be read runs again, unless the cause is a shortage.
  absl::Status Gather() {
    absl::Status shortage;
    const auto read = [&](int point, const char* name) {
      const absl::StatusOr<SharedBytes> bytes = SharedBytes::Read(FolderOf(point) / name);
      if (IsShortage(bytes.status())) shortage = bytes.status();
      return bytes.value_or(SharedBytes());
    };
    std::erase_if(missing_, [&](int point) {
      if (Take(point, read(point, kResultFile).view())) return true;
      v1::JobError error;
      if (!error.ParseFromString(read(point, kErrorFile).view()) || error.message().empty()) return false;
      Fail(point, FromJobError(error));
      return true;
    });
    return shortage;
  }

  const v1::JobRequest& request_;
  const Path folder_;
  const JobContext& context_;
  std::vector<int> missing_;
  v1::SweepResult result_;
  // Of a point that failed outside its engine, which gives only bad input a row.
  std::atomic<absl::StatusCode> failure_code_ = absl::StatusCode::kInvalidArgument;
};

// A point past a limit costs only its row, so the points' sizes are not checked.
absl::Status CheckSweep(const v1::JobRequest& request, const Limits& limits) {
  const v1::SweepRequest& sweep = request.sweep();
  if (sweep.points().empty() || sweep.axes().empty()) return BadInput("a sweep needs an axis and a point");
  if (sweep.points_size() > kMostSweepPoints)
    return OverLimit("a sweep may have at most ", kMostSweepPoints, " points");
  for (const v1::SweepPoint& point : sweep.points()) {
    if (point.values_size() != sweep.axes_size())
      return BadInput("each point of a sweep needs one value for each axis");
  }
  if (limits.allow_slurm || !sweep.has_slurm()) return absl::OkStatus();
  return absl::PermissionDeniedError("this server does not submit to Slurm; its operator can give --allow-slurm");
}

absl::StatusOr<std::string> Finished(SweepJob& job) {
  ASSIGN_OR_RETURN(const v1::JobResult result, std::move(job).Finish());
  return result.SerializeAsString();
}

// The server only waits, and must live to cancel the tasks.
absl::StatusOr<std::string> SweepOnSlurm(const Execution& execution) {
  SweepJob job(execution.request, execution.work_folder(), execution.context);
  RETURN_IF_ERROR(job.Resume());
  RETURN_IF_ERROR(job.RunOnSlurm(execution.site.files.allowed_roots()));
  return Finished(job);
}

absl::StatusOr<std::string> SweepInChildren(const Execution& execution) {
  size_t alone = 0;
  for (size_t missing = SIZE_MAX;;) {
    absl::StatusOr<std::string> result =
        execution.InChild(execution.request, execution.context, execution.work_folder());
    if (!absl::IsInternal(result.status()) && !absl::IsResourceExhausted(result.status())) return result;
    SweepJob job(execution.request, execution.work_folder(), execution.context);
    RETURN_IF_ERROR(job.Resume());
    // Points start in order, so those that the child had begun are the first that are missing. If it ended none, it
    // may never, and starting it again for every few points could cost more than they do.
    alone = job.missing() == missing ? 2 * alone : static_cast<size_t>(execution.context.threads);
    RETURN_IF_ERROR(job.RunAlone(execution, alone));
    if (alone >= job.missing()) return Finished(job);
    missing = job.missing() - alone;
  }
}

}  // namespace

JobKind SweepKind(const Compute& point) {
  const auto compute = [point](const v1::JobRequest& request,
                               const JobContext& context) -> absl::StatusOr<v1::JobResult> {
    if (request.sweep().axes().empty()) return point(request, context);
    SweepJob job(request, std::filesystem::current_path(), context);
    RETURN_IF_ERROR(job.Resume());
    RETURN_IF_ERROR(job.RunLocally(point));
    return std::move(job).Finish();
  };
  return {.check = CheckSweep,
          .demand = [](const v1::JobRequest& request) { return Demand{.runs_elsewhere = request.sweep().has_slurm()}; },
          .run =
              [](const Execution& one) {
                return one.request.sweep().has_slurm() ? SweepOnSlurm(one) : SweepInChildren(one);
              },
          .compute = compute,
          .in_background = true};
}

}  // namespace orrery::server
