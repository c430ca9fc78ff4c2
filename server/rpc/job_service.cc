#include "absl/strings/numbers.h"
#include "base/text.h"
#include "orrery/v1/jobs.grpc.pb.h"
#include "server/jobs/gnn_jobs.h"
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

class JobHandlers final : public v1::JobService::StreamedService {
 public:
  explicit JobHandlers(Calls& calls) : calls_(calls), queue_(calls.backend.queue) {}

  grpc::Status StreamedSubmitJob(ServerContext* context,
                                 Unary<v1::SubmitJobRequest, v1::SubmitJobResponse>* stream) override {
    return calls_.Serve(
        *context, "SubmitJob", *stream,
        [&](auto& request, auto& response) { return SetJob(Submit(request), response); }, Calls::Size::kMayBeLarge);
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
    return calls_.Serve(*context, "ListJobs", *stream, [&](auto& request, auto& response) {
      if (uint64_t id = 0; !request.page_token().empty() && !absl::SimpleAtoi(request.page_token(), &id)) {
        return BadInput(Quoted(request.page_token()), " is not a page token");
      }
      const uint32_t size = request.page_size() == 0 ? kLargestPage : std::min(request.page_size(), kLargestPage);
      ASSIGN_OR_RETURN(std::vector<v1::Job> jobs, queue_.List(request.page_token(), size + 1));
      if (jobs.size() > size) {
        response.set_next_page_token(jobs.back().id());
        jobs.pop_back();
      }
      response.mutable_jobs()->Assign(jobs.begin(), jobs.end());
      return absl::OkStatus();
    });
  }

  grpc::Status StreamedGetJobResult(ServerContext* context,
                                    Unary<v1::GetJobResultRequest, v1::GetJobResultResponse>* stream) override {
    return calls_.Serve(*context, "GetJobResult", *stream, [&](auto& request, auto& response) {
      ASSIGN_OR_RETURN(const SharedBytes result, ReadResult(request));
      const bool parsed = response.mutable_result()->ParseFromString(result.view());
      return parsed ? absl::OkStatus() : absl::DataLossError("the stored result is damaged");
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
  absl::StatusOr<v1::Job> Submit(v1::SubmitJobRequest& call) {
    if (call.request_id().size() > kLongestRequestId) {
      return BadInput("a request_id may hold at most ", kLongestRequestId, " bytes");
    }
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
    const std::shared_lock submitting(calls_.submitting);
    RETURN_IF_ERROR(calls_.backend.executor.Check(request));
    return queue_.Submit({.kind = KindOf(request),
                          .description = Abridged(call.description(), kLongestDescription),
                          .request_id = call.request_id(),
                          .request = request.SerializeAsString(),
                          .memory = GnnBudget(request),
                          .runs_elsewhere = request.sweep().has_slurm()});
  }

  template <typename Request>
  absl::StatusOr<SharedBytes> ReadResult(const Request& request) const {
    RETURN_IF_ERROR(calls_.RequireSuccess(request.id(), request.create_time()));
    return calls_.backend.store.jobs().ReadResult(request.id());
  }

  Calls& calls_;
  JobQueue& queue_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeJobService(Calls& calls) { return std::make_unique<JobHandlers>(calls); }

}  // namespace orrery::server
