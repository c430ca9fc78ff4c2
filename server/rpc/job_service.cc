#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "orrery/v1/jobs.grpc.pb.h"
#include "server/inputs/inputs.h"
#include "server/rpc/calls.h"
#include "server/rpc/services.h"

namespace orrery::server {
namespace {

constexpr size_t kLongestDescription = 8 * kKiB;
constexpr size_t kLongestRequestId = 128;
constexpr uint32_t kLargestPage = 100;

template <typename Response>
absl::Status SetJob(absl::StatusOr<v1::Job> job, Response& response) {
  ASSIGN_OR_RETURN(*response.mutable_job(), std::move(job));
  return absl::OkStatus();
}

absl::Status ParseStored(const absl::StatusOr<SharedBytes>& bytes, google::protobuf::Message& message) {
  RETURN_IF_ERROR(bytes.status());
  if (message.ParseFromString(bytes->view())) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("the stored ", message.GetDescriptor()->name(), " is damaged"));
}

bool Passes(const v1::ListJobsRequest& filter, const v1::Job& job) {
  return (filter.kind().empty() || filter.kind() == job.kind()) &&
         (filter.states().empty() || std::ranges::count(filter.states(), job.state()) > 0) &&
         absl::StrContains(job.description(), filter.description_contains());
}

class JobHandlers final : public v1::JobService::StreamedService {
 public:
  explicit JobHandlers(Calls& calls)
      : calls_(calls),
        queue_(calls.backend.queue),
        inputs_(calls.backend.store, calls.backend.executor.files(), calls.backend.limits) {}

  grpc::Status StreamedSubmitJob(ServerContext* context,
                                 Unary<v1::SubmitJobRequest, v1::SubmitJobResponse>* stream) override {
    return calls_.Serve(
        *context, "SubmitJob", *stream, [&](auto& request, auto& response) { return Accept(request, response); },
        Calls::Size::kMayBeLarge);
  }

  grpc::Status StreamedRunJob(ServerContext* context, Unary<v1::RunJobRequest, v1::RunJobResponse>* stream) override {
    v1::RunJobResponse response;
    return calls_.Serve(*context, "RunJob", [&]() -> absl::Status {
      // The request is let go before the wait.
      RETURN_IF_ERROR(
          calls_.Receive(*stream, Calls::Size::kMayBeLarge, [&](auto& call) { return Accept(call, response); }));
      const std::string id = response.job().id();
      RETURN_IF_ERROR(queue_.Watch(
          id, [&](const v1::Job& job) { *response.mutable_job() = job; }, [&] { return context->IsCancelled(); }));
      RETURN_IF_ERROR(OutcomeOf(response.job()));
      RETURN_IF_ERROR(ParseStored(calls_.backend.store.jobs().ReadResult(id), *response.mutable_result()));
      stream->WriteLast(response, {});
      return absl::OkStatus();
    });
  }

  grpc::Status StreamedFindInputs(ServerContext* context,
                                  Unary<v1::FindInputsRequest, v1::FindInputsResponse>* stream) override {
    const auto find = [&](auto& call, auto& response) -> absl::Status {
      ASSIGN_OR_RETURN(response, inputs_.FindMissing(std::move(*call.mutable_request())));
      return absl::OkStatus();
    };
    return calls_.Serve(*context, "FindInputs", *stream, find, Calls::Size::kMayBeLarge);
  }

  grpc::Status StreamedDescribeJob(ServerContext* context,
                                   Unary<v1::DescribeJobRequest, v1::DescribeJobResponse>* stream) override {
    return calls_.Serve(*context, "DescribeJob", *stream, [&](auto& request, auto& response) -> absl::Status {
      const storage::JobStore& jobs = calls_.backend.store.jobs();
      RETURN_IF_ERROR(SetJob(calls_.FindJob(request.id(), request.create_time()), response));
      ASSIGN_OR_RETURN(std::string stored, jobs.ReadRequest(request.id()));
      RETURN_IF_ERROR(ParseStored(SharedBytes(std::move(stored)), *response.mutable_request()));
      if (response.job().state() != v1::JOB_STATE_SUCCEEDED) return absl::OkStatus();
      ASSIGN_OR_RETURN(const std::vector<std::string> names, jobs.ArtifactNames(request.id()));
      response.mutable_artifacts()->Assign(names.begin(), names.end());
      return absl::OkStatus();
    });
  }

  grpc::Status StreamedGetJob(ServerContext* context, Unary<v1::GetJobRequest, v1::GetJobResponse>* stream) override {
    return calls_.Serve(*context, "GetJob", *stream, [&](auto& request, auto& response) {
      return SetJob(calls_.FindJob(request.id(), request.create_time()), response);
    });
  }

  grpc::Status StreamedWatchJob(ServerContext* context,
                                Streaming<v1::WatchJobRequest, v1::WatchJobResponse>* stream) override {
    return calls_.Serve(*context, "WatchJob", *stream, [&](const auto& request) {
      RETURN_IF_ERROR(calls_.FindJob(request.id(), request.create_time()).status());
      const auto send = [&](const v1::Job& job) {
        v1::WatchJobResponse response;
        *response.mutable_job() = job;
        stream->Write(response);
      };
      return queue_.Watch(request.id(), send, [&] { return context->IsCancelled(); });
    });
  }

  grpc::Status StreamedCancelJob(ServerContext* context,
                                 Unary<v1::CancelJobRequest, v1::CancelJobResponse>* stream) override {
    return calls_.Serve(*context, "CancelJob", *stream, [&](auto& request, auto& response) {
      RETURN_IF_ERROR(calls_.FindJob(request.id(), request.create_time()).status());
      return SetJob(queue_.Cancel(request.id()), response);
    });
  }

  grpc::Status StreamedListJobs(ServerContext* context,
                                Unary<v1::ListJobsRequest, v1::ListJobsResponse>* stream) override {
    return calls_.Serve(*context, "ListJobs", *stream,
                        [&](auto& request, auto& response) { return List(request, response); });
  }

  grpc::Status StreamedGetJobResult(ServerContext* context,
                                    Unary<v1::GetJobResultRequest, v1::GetJobResultResponse>* stream) override {
    return calls_.Serve(*context, "GetJobResult", *stream, [&](auto& request, auto& response) {
      return ParseStored(ReadResult(request), *response.mutable_result());
    });
  }

  grpc::Status StreamedStreamJobResult(
      ServerContext* context, Streaming<v1::StreamJobResultRequest, v1::StreamJobResultResponse>* stream) override {
    return calls_.Serve(*context, "StreamJobResult", *stream, [&](const auto& request) {
      ASSIGN_OR_RETURN(const SharedBytes result, ReadResult(request));
      v1::StreamJobResultResponse piece;
      return SendPieces(result, piece, *stream, [](size_t) {});
    });
  }

  grpc::Status StreamedDeleteJob(ServerContext* context,
                                 Unary<v1::DeleteJobRequest, v1::DeleteJobResponse>* stream) override {
    return calls_.Serve(*context, "DeleteJob", *stream, [&](auto& request, auto&) {
      RETURN_IF_ERROR(calls_.FindJob(request.id(), request.create_time()).status());
      return queue_.Delete(request.id());
    });
  }

  grpc::Status StreamedDeleteOldJobs(ServerContext* context,
                                     Unary<v1::DeleteOldJobsRequest, v1::DeleteOldJobsResponse>* stream) override {
    return calls_.Serve(*context, "DeleteOldJobs", *stream, [&](auto& request, auto& response) {
      if (!request.has_older_than_s()) return BadInput("older_than_s must be set");
      ASSIGN_OR_RETURN(const Collected collected, calls_.CollectOlderThan(request.older_than_s(), /*jobs_too=*/true));
      response.set_jobs(collected.jobs);
      response.set_uploads(collected.uploads);
      response.set_spared_jobs(collected.spared_jobs);
      return absl::OkStatus();
    });
  }

 private:
  absl::Status List(const v1::ListJobsRequest& request, v1::ListJobsResponse& response) const {
    if (uint64_t id = 0; !request.page_token().empty() && !absl::SimpleAtoi(request.page_token(), &id))
      return BadInput(Quoted(request.page_token()), " is not a page token");
    const google::protobuf::FieldDescriptor* kind = v1::JobResult::descriptor()->FindFieldByName(request.kind());
    if (!request.kind().empty() && kind == nullptr) return BadInput(Quoted(request.kind()), " is not a kind of job");
    const int size =
        static_cast<int>(request.page_size() == 0 ? kLargestPage : std::min(request.page_size(), kLargestPage));
    // The queue is locked for one batch at a time.
    for (std::string next = request.page_token();;) {
      ASSIGN_OR_RETURN(std::vector<v1::Job> batch, queue_.List(next, kLargestPage + 1));
      for (v1::Job& job : std::span(batch).first(std::min<size_t>(batch.size(), kLargestPage))) {
        if (!Passes(request, job)) continue;
        if (response.jobs_size() == size) {
          response.set_next_page_token(job.id());
          return absl::OkStatus();
        }
        *response.add_jobs() = std::move(job);
      }
      if (batch.size() <= kLargestPage) return absl::OkStatus();
      next = batch.back().id();
    }
  }

  template <typename Call, typename Response>
  absl::Status Accept(Call& call, Response& response) {
    if (call.request_id().size() > kLongestRequestId)
      return BadInput("a request_id may hold at most ", kLongestRequestId, " bytes");
    const std::shared_lock submitting(calls_.submitting);
    RETURN_IF_ERROR(JobExecutor::CheckKnown(*call.mutable_request()));
    ASSIGN_OR_RETURN(const std::vector<std::string> notes, inputs_.Complete(*call.mutable_request()));
    response.mutable_notes()->Assign(notes.begin(), notes.end());
    v1::SubmitJobRequest completed;
    completed.mutable_request()->Swap(call.mutable_request());
    completed.set_description(call.description());
    completed.set_request_id(call.request_id());
    return SetJob(Submit(completed), response);
  }

  absl::StatusOr<v1::Job> Submit(v1::SubmitJobRequest& call) {
    // First, since the job may by now have changed what the checks look at, such as the names in use.
    ASSIGN_OR_RETURN(std::optional<v1::Job> earlier, FindRepeated(call));
    if (earlier) return *earlier;
    absl::StatusOr<v1::Job> job = SubmitNew(call);
    if (job.ok()) return job;
    ASSIGN_OR_RETURN(earlier, FindRepeated(call));  // A retry may have overtaken this call.
    return earlier ? *earlier : job;
  }

  absl::StatusOr<std::optional<v1::Job>> FindRepeated(const v1::SubmitJobRequest& call) {
    ASSIGN_OR_RETURN(std::optional<v1::Job> job, queue_.FindSubmitted(call.request_id()));
    if (!job) return job;
    ASSIGN_OR_RETURN(const bool same, calls_.backend.executor.WasMadeFrom(job->id(), call.request()));
    if (same) return job;
    return BadInput("the request_id ", Quoted(call.request_id()), " belongs to job ", job->id(),
                    ", which has another request; give each request an id of its own");
  }

  absl::StatusOr<v1::Job> SubmitNew(v1::SubmitJobRequest& call) {
    v1::JobRequest& request = *call.mutable_request();
    ASSIGN_OR_RETURN(const Demand demand, calls_.backend.executor.Check(request));
    return queue_.Submit({.kind = KindOf(request),
                          .description = Abridged(call.description(), kLongestDescription),
                          .request_id = call.request_id(),
                          .request = request.SerializeAsString(),
                          .memory = demand.memory,
                          .runs_elsewhere = demand.runs_elsewhere});
  }

  template <typename Request>
  absl::StatusOr<SharedBytes> ReadResult(const Request& request) const {
    RETURN_IF_ERROR(calls_.RequireSuccess(request.id(), request.create_time()));
    return calls_.backend.store.jobs().ReadResult(request.id());
  }

  Calls& calls_;
  JobQueue& queue_;
  const Inputs inputs_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeJobService(Calls& calls) { return std::make_unique<JobHandlers>(calls); }

}  // namespace orrery::server
