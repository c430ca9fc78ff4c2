#include "server/rpc_server.h"

#include <atomic>
#include <ctime>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wire/messages.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "orrery/v1/calibrations.grpc.pb.h"
#include "orrery/v1/files.grpc.pb.h"
#include "orrery/v1/gnn.grpc.pb.h"
#include "orrery/v1/jobs.grpc.pb.h"
#include "orrery/v1/server.grpc.pb.h"
#include "server/gnn_jobs.h"
#include "server/retention.h"

namespace orrery::server {
namespace {

using grpc::ServerContext;
using std::chrono::steady_clock;

constexpr size_t kLongestDescription = 8 * kKiB;
constexpr size_t kLongestRequestId = 128;
constexpr uint32_t kUsualUnusedS = 3600;
constexpr uint32_t kLargestPage = 100;
// A status travels percent-encoded in a header, of which a default client accepts 8 KiB.
constexpr size_t kLongestStatusMessage = 2 * kKiB;

std::string_view AuthorizationOf(const ServerContext& context) {
  const auto found = context.client_metadata().find(kAuthorizationKey);
  if (found == context.client_metadata().end()) return "";
  return {found->second.data(), found->second.size()};
}

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const Access& access) {
  if (!access.encrypts()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls(access.needs_certificate()
                                            ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                                            : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  tls.pem_root_certs = access.tls().authorities;
  tls.pem_key_cert_pairs.push_back({access.tls().key, access.tls().certificate});
  return grpc::SslServerCredentials(tls);
}

// What every call goes through.
class Calls {
 public:
  explicit Calls(Backend parts) : backend(std::move(parts)) {}

  grpc::Status Serve(const ServerContext& context, const char* method, absl::FunctionRef<absl::Status()> handle) {
    ++in_flight_;
    const steady_clock::time_point start = steady_clock::now();
    absl::Status status = backend.access.Admit(AuthorizationOf(context));
    if (status.ok()) status = handle();
    const steady_clock::time_point end = steady_clock::now();
    last_end_ = end;
    --in_flight_;
    backend.metrics.CallEnded(method, absl::StatusCodeToString(status.code()),
                              std::chrono::duration<double>(end - start).count());
    return {static_cast<grpc::StatusCode>(status.code()), Abridged(status.message(), kLongestStatusMessage)};
  }

  steady_clock::duration quiet_for() const {
    return in_flight_ > 0 ? steady_clock::duration::zero() : steady_clock::now() - last_end_.load();
  }

  const Backend backend;
  std::shared_mutex submitting;  // Shared from when a submission claims its uploads until its job names them.

 private:
  std::atomic<int> in_flight_ = 0;
  std::atomic<steady_clock::time_point> last_end_ = steady_clock::now();
};

absl::Status RequireSuccess(const JobQueue& queue, const std::string& id) {
  ASSIGN_OR_RETURN(const v1::Job job, queue.Get(id));
  if (job.state() == v1::JOB_STATE_SUCCEEDED) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("job ", id, " has no result: its state is ", StateName(job)));
}

template <typename Response>
absl::Status SetJob(absl::StatusOr<v1::Job> job, Response& response) {
  ASSIGN_OR_RETURN(*response.mutable_job(), std::move(job));
  return absl::OkStatus();
}

// Sends at least one piece. `label` completes each, given where its data starts.
template <typename Piece>
absl::Status SendPieces(const SharedBytes& bytes, Piece& piece, grpc::ServerWriter<Piece>& stream,
                        absl::FunctionRef<void(size_t offset)> label) {
  for (size_t offset = 0; offset == 0 || offset < bytes.view().size(); offset += kPieceBytes) {
    piece.set_data(bytes.view().substr(offset, kPieceBytes));
    label(offset);
    if (!stream.Write(piece)) return absl::CancelledError();
    bytes.Release(offset);
  }
  return absl::OkStatus();
}

class JobHandlers final : public v1::JobService::Service {
 public:
  explicit JobHandlers(Calls& calls) : calls_(calls), queue_(calls.backend.queue) {}

  grpc::Status SubmitJob(ServerContext* context, const v1::SubmitJobRequest* call,
                         v1::SubmitJobResponse* response) override {
    return calls_.Serve(*context, "SubmitJob", [&] {
      if (call->request_id().size() > kLongestRequestId) {
        return BadInput("a request_id may hold at most ", kLongestRequestId, " bytes");
      }
      // First, since the job may by now have changed what the checks look at, such as the names in use.
      ASSIGN_OR_RETURN(const std::optional<v1::Job> earlier, queue_.FindSubmitted(call->request_id()));
      if (earlier) return SetJob(*earlier, *response);
      // The message is this call's own, and may be too large to copy.
      v1::JobRequest& request = *const_cast<v1::SubmitJobRequest*>(call)->mutable_request();
      const std::shared_lock submitting(calls_.submitting);
      RETURN_IF_ERROR(calls_.backend.executor.Check(request, calls_.backend.limits));
      return SetJob(queue_.Submit({.kind = KindOf(request),
                                   .description = Abridged(call->description(), kLongestDescription),
                                   .request_id = call->request_id(),
                                   .request = request.SerializeAsString(),
                                   .memory = GnnBudget(request),
                                   .runs_elsewhere = request.sweep().has_slurm()}),
                    *response);
    });
  }

  grpc::Status GetJob(ServerContext* context, const v1::GetJobRequest* call, v1::GetJobResponse* response) override {
    return calls_.Serve(*context, "GetJob", [&] { return SetJob(queue_.Get(call->id()), *response); });
  }

  grpc::Status WatchJob(ServerContext* context, const v1::WatchJobRequest* call,
                        grpc::ServerWriter<v1::WatchJobResponse>* stream) override {
    const auto send = [&](const v1::Job& job) {
      v1::WatchJobResponse response;
      *response.mutable_job() = job;
      stream->Write(response);
    };
    return calls_.Serve(*context, "WatchJob",
                        [&] { return queue_.Watch(call->id(), send, [&] { return context->IsCancelled(); }); });
  }

  grpc::Status CancelJob(ServerContext* context, const v1::CancelJobRequest* call,
                         v1::CancelJobResponse* response) override {
    return calls_.Serve(*context, "CancelJob", [&] { return SetJob(queue_.Cancel(call->id()), *response); });
  }

  grpc::Status ListJobs(ServerContext* context, const v1::ListJobsRequest* call,
                        v1::ListJobsResponse* response) override {
    return calls_.Serve(*context, "ListJobs", [&] {
      if (uint64_t id = 0; !call->page_token().empty() && !absl::SimpleAtoi(call->page_token(), &id)) {
        return BadInput(Quoted(call->page_token()), " is not a page token");
      }
      const uint32_t size = call->page_size() == 0 ? kLargestPage : std::min(call->page_size(), kLargestPage);
      ASSIGN_OR_RETURN(std::vector<v1::Job> jobs, queue_.List(call->page_token(), size + 1));
      if (jobs.size() > size) {
        response->set_next_page_token(jobs.back().id());
        jobs.pop_back();
      }
      response->mutable_jobs()->Assign(jobs.begin(), jobs.end());
      return absl::OkStatus();
    });
  }

  grpc::Status GetJobResult(ServerContext* context, const v1::GetJobResultRequest* call,
                            v1::GetJobResultResponse* response) override {
    return calls_.Serve(*context, "GetJobResult", [&] {
      ASSIGN_OR_RETURN(const SharedBytes result, ReadResult(call->id()));
      const bool parsed = response->mutable_result()->ParseFromString(result.view());
      return parsed ? absl::OkStatus() : absl::DataLossError("the stored result is damaged");
    });
  }

  grpc::Status StreamJobResult(ServerContext* context, const v1::StreamJobResultRequest* call,
                               grpc::ServerWriter<v1::StreamJobResultResponse>* stream) override {
    return calls_.Serve(*context, "StreamJobResult", [&] {
      ASSIGN_OR_RETURN(const SharedBytes result, ReadResult(call->id()));
      v1::StreamJobResultResponse piece;
      return SendPieces(result, piece, *stream, [](size_t) {});
    });
  }

  grpc::Status DeleteJob(ServerContext* context, const v1::DeleteJobRequest* call, v1::DeleteJobResponse*) override {
    return calls_.Serve(*context, "DeleteJob", [&] { return queue_.Delete(call->id()); });
  }

 private:
  absl::StatusOr<SharedBytes> ReadResult(const std::string& id) const {
    RETURN_IF_ERROR(RequireSuccess(queue_, id));
    return calls_.backend.store.jobs().ReadResult(id);
  }

  Calls& calls_;
  JobQueue& queue_;
};

class FileHandlers final : public v1::FileService::Service {
 public:
  explicit FileHandlers(Calls& calls) : calls_(calls), store_(calls.backend.store) {}

  grpc::Status FindMissingFiles(ServerContext* context, const v1::FindMissingFilesRequest* call,
                                v1::FindMissingFilesResponse* response) override {
    return calls_.Serve(*context, "FindMissingFiles", [&] {
      for (int i = 0; i < call->sha256_size(); ++i) {
        store_.blobs().Claim(call->sha256(i));
        if (!store_.blobs().Has(call->sha256(i))) response->add_missing(i);
      }
      return absl::OkStatus();
    });
  }

  grpc::Status UploadFiles(ServerContext* context, grpc::ServerReader<v1::UploadFilesRequest>* stream,
                           v1::UploadFilesResponse* response) override {
    return calls_.Serve(*context, "UploadFiles", [&] {
      std::optional<storage::BlobStore::Upload> upload;
      uint64_t size = 0;
      for (v1::UploadFilesRequest batch; stream->Read(&batch);) {
        for (const v1::UploadPiece& piece : batch.pieces()) {
          size = (upload ? size : 0) + piece.data().size();
          const uint64_t known_size = std::max(size, piece.size_bytes());
          RETURN_IF_ERROR(calls_.backend.limits.CheckUpload(known_size));
          if (!upload) {
            RETURN_IF_ERROR(store_.content().CheckRoom(known_size));
            upload.emplace(store_.blobs());
          }
          RETURN_IF_ERROR(upload->Append(piece.data()));
          calls_.backend.metrics.Uploaded(piece.data().size());
          response->set_size_bytes(response->size_bytes() + piece.data().size());
          if (piece.more()) continue;
          RETURN_IF_ERROR(upload->Commit(piece.sha256()));
          upload.reset();
          response->set_files(response->files() + 1);
        }
      }
      return upload ? BadInput("the upload ended in the middle of a file") : absl::OkStatus();
    });
  }

  grpc::Status DownloadArtifacts(ServerContext* context, const v1::DownloadArtifactsRequest* call,
                                 grpc::ServerWriter<v1::DownloadArtifactsResponse>* stream) override {
    return calls_.Serve(*context, "DownloadArtifacts", [&] {
      RETURN_IF_ERROR(RequireSuccess(calls_.backend.queue, call->job_id()));
      std::vector<std::string> names(call->names().begin(), call->names().end());
      if (names.empty()) {
        ASSIGN_OR_RETURN(names, store_.jobs().ArtifactNames(call->job_id()));
      }
      for (const std::string& name : names) RETURN_IF_ERROR(SendArtifact(call->job_id(), name, *stream));
      return absl::OkStatus();
    });
  }

  grpc::Status PruneFiles(ServerContext* context, const v1::PruneFilesRequest* call,
                          v1::PruneFilesResponse* response) override {
    return calls_.Serve(*context, "PruneFiles", [&] {
      const int64_t unused_s = call->has_unused_for_s() ? call->unused_for_s() : kUsualUnusedS;
      // Claims are in whole seconds. Those from the cutoff on protect their uploads, and earlier ones become jobs
      // first.
      const int64_t cutoff_s = std::time(nullptr) + 1 - unused_s;
      while (std::time(nullptr) < cutoff_s) std::this_thread::sleep_for(std::chrono::milliseconds(10));
      std::unique_lock(calls_.submitting).unlock();
      ASSIGN_OR_RETURN(const Collected collected, Collect(store_, {.uploads_s = cutoff_s}));
      store_.content().AwaitDiscards();
      response->set_files(collected.uploads);
      return absl::OkStatus();
    });
  }

 private:
  absl::Status SendArtifact(const std::string& job_id, const std::string& name,
                            grpc::ServerWriter<v1::DownloadArtifactsResponse>& stream) {
    ASSIGN_OR_RETURN(const SharedBytes artifact, store_.jobs().ReadArtifact(job_id, name));
    v1::DownloadArtifactsResponse piece;
    piece.set_name(name);
    piece.set_size_bytes(artifact.view().size());
    return SendPieces(artifact, piece, stream, [&](size_t offset) {
      piece.set_offset_bytes(offset);
      calls_.backend.metrics.Downloaded(piece.data().size());
    });
  }

  Calls& calls_;
  storage::Store& store_;
};

class CalibrationHandlers final : public v1::CalibrationService::Service {
 public:
  explicit CalibrationHandlers(Calls& calls) : calls_(calls), store_(calls.backend.store.calibrations()) {}

  grpc::Status ListCalibrations(ServerContext* context, const v1::ListCalibrationsRequest* call,
                                v1::ListCalibrationsResponse* response) override {
    return calls_.Serve(*context, "ListCalibrations", [&] {
      ASSIGN_OR_RETURN(const storage::CalibrationStore::Page page, store_.List(call->page_token()));
      response->mutable_calibrations()->Assign(page.calibrations.begin(), page.calibrations.end());
      if (page.more) response->set_next_page_token(page.calibrations.back().name());
      return absl::OkStatus();
    });
  }

  grpc::Status GetCalibration(ServerContext* context, const v1::GetCalibrationRequest* call,
                              v1::GetCalibrationResponse* response) override {
    return calls_.Serve(*context, "GetCalibration", [&] {
      ASSIGN_OR_RETURN(*response->mutable_calibration(), store_.Get(call->name()));
      return absl::OkStatus();
    });
  }

  grpc::Status ImportCalibrations(ServerContext* context, const v1::ImportCalibrationsRequest* call,
                                  v1::ImportCalibrationsResponse*) override {
    return calls_.Serve(*context, "ImportCalibrations", [&] {
      RETURN_IF_ERROR(calls_.backend.store.content().CheckRoom(call->ByteSizeLong()));
      std::vector<v1::Calibration> calibrations(call->calibrations().begin(), call->calibrations().end());
      return store_.Put(calibrations, call->replace());
    });
  }

  grpc::Status DeleteCalibration(ServerContext* context, const v1::DeleteCalibrationRequest* call,
                                 v1::DeleteCalibrationResponse*) override {
    return calls_.Serve(*context, "DeleteCalibration", [&] { return store_.Delete(call->name()); });
  }

 private:
  Calls& calls_;
  storage::CalibrationStore& store_;
};

class ServerHandlers final : public v1::ServerService::Service {
 public:
  explicit ServerHandlers(Calls& calls) : calls_(calls) {}

  grpc::Status GetServerStatus(ServerContext* context, const v1::GetServerStatusRequest*,
                               v1::GetServerStatusResponse* response) override {
    return calls_.Serve(*context, "GetServerStatus", [&] {
      calls_.backend.describe(*response->mutable_status());
      return absl::OkStatus();
    });
  }

  grpc::Status StopServer(ServerContext* context, const v1::StopServerRequest* call, v1::StopServerResponse*) override {
    return calls_.Serve(*context, "StopServer", [&] { return calls_.backend.stop(call->only_if_idle()); });
  }

  grpc::Status BackUpStore(ServerContext* context, const v1::BackUpStoreRequest*,
                           grpc::ServerWriter<v1::BackUpStoreResponse>* stream) override {
    return calls_.Serve(*context, "BackUpStore", [&] {
      storage::Store& store = calls_.backend.store;
      const Path snapshot = store.content().NewScratchPath();
      const absl::Cleanup remove_snapshot = [&] { RemoveTree(snapshot); };
      ASSIGN_OR_RETURN(const std::vector<Path> names, store.Snapshot(snapshot));
      v1::BackUpStoreResponse piece;
      std::error_code ignored;
      for (const Path& name : names) piece.set_total_bytes(piece.total_bytes() + file_size(snapshot / name, ignored));
      for (const Path& name : names) {
        ASSIGN_OR_RETURN(const SharedBytes file, SharedBytes::Read(snapshot / name));
        piece.set_name(name.native());
        RETURN_IF_ERROR(SendPieces(file, piece, *stream,
                                   [&](size_t offset) { piece.set_more(offset + kPieceBytes < file.view().size()); }));
      }
      return absl::OkStatus();
    });
  }

 private:
  Calls& calls_;
};

class GnnHandlers final : public v1::GnnService::Service {
 public:
  explicit GnnHandlers(Calls& calls) : calls_(calls), sets_(calls.backend.sets) {}

  grpc::Status GetEmbeddings(ServerContext* context, const v1::GetEmbeddingsRequest* call,
                             v1::GetEmbeddingsResponse* response) override {
    return calls_.Serve(*context, "GetEmbeddings", [&] {
      RETURN_IF_ERROR(sets_.Get(*call, *response));
      calls_.backend.metrics.LookedUp(call->ids_size());
      return absl::OkStatus();
    });
  }

  grpc::Status ExportEmbeddings(ServerContext* context, const v1::ExportEmbeddingsRequest* call,
                                grpc::ServerWriter<v1::ExportEmbeddingsResponse>* stream) override {
    const auto send = [&](const v1::ExportEmbeddingsResponse& piece) {
      if (!stream->Write(piece)) return absl::CancelledError();
      calls_.backend.metrics.Downloaded(piece.data().size());
      return absl::OkStatus();
    };
    return calls_.Serve(*context, "ExportEmbeddings", [&] { return sets_.Export(*call, send); });
  }

  grpc::Status ListGnnData(ServerContext* context, const v1::ListGnnDataRequest*,
                           v1::ListGnnDataResponse* response) override {
    return calls_.Serve(*context, "ListGnnData", [&] { return sets_.List(*response); });
  }

  grpc::Status DeleteGnnData(ServerContext* context, const v1::DeleteGnnDataRequest* call,
                             v1::DeleteGnnDataResponse*) override {
    return calls_.Serve(*context, "DeleteGnnData", [&] { return sets_.Delete(*call); });
  }

 private:
  Calls& calls_;
  EmbeddingSets& sets_;
};

class GrpcServer final : public RpcServer {
 public:
  explicit GrpcServer(Backend backend)
      : calls_(std::move(backend)), jobs_(calls_), files_(calls_), calibrations_(calls_), self_(calls_) {}

  ~GrpcServer() override {
    if (!server_) return;
    server_->GetHealthCheckService()->Shutdown();
    // Shutdown() waits out its deadline for clients that merely stay connected, so give one only to real calls.
    const bool busy = calls_.quiet_for() == steady_clock::duration::zero();
    server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(busy ? 1000 : 100));
  }

  absl::Status Listen(const std::string& address) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address, CredentialsFor(calls_.backend.access), &port_);
    // By default a second server could bind the same port and take half of the clients.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetMaxReceiveMessageSize(static_cast<int>(calls_.backend.limits.request));
    builder.RegisterService(&jobs_).RegisterService(&files_).RegisterService(&calibrations_).RegisterService(&self_);
    builder.RegisterService(&gnn_);
    server_ = builder.BuildAndStart();
    if (!server_) return absl::FailedPreconditionError(absl::StrCat("cannot listen on ", address, "; is it in use?"));
    for (const char* service : {v1::JobService::service_full_name(), v1::FileService::service_full_name(),
                                v1::CalibrationService::service_full_name(), v1::ServerService::service_full_name(),
                                v1::GnnService::service_full_name()}) {
      server_->GetHealthCheckService()->SetServingStatus(service, true);
    }
    return absl::OkStatus();
  }

  int port() const override { return port_; }
  steady_clock::duration quiet_for() const override { return calls_.quiet_for(); }

 private:
  Calls calls_;
  JobHandlers jobs_;
  FileHandlers files_;
  CalibrationHandlers calibrations_;
  ServerHandlers self_;
  GnnHandlers gnn_{calls_};
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const std::string& address, Backend backend) {
  auto server = std::make_unique<GrpcServer>(std::move(backend));
  RETURN_IF_ERROR(server->Listen(address));
  return server;
}

}  // namespace orrery::server
