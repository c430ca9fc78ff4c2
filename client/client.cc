#include "client/client.h"

#include <algorithm>
#include <map>
#include <optional>
#include <random>
#include <utility>

#include "base/os/identity.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/messages.h"
#include "client/backup.h"
#include "client/connection.h"
#include "client/incoming_file.h"
#include "client/local_files.h"
#include "client/manifest.h"
#include "client/npy.h"
#include "client/private_server.h"
#include "grpcpp/channel.h"
#include "orrery/v1/calibrations.grpc.pb.h"
#include "orrery/v1/files.grpc.pb.h"
#include "orrery/v1/gnn.grpc.pb.h"
#include "orrery/v1/jobs.grpc.pb.h"
#include "orrery/v1/server.grpc.pb.h"

namespace orrery::client {
namespace {

using grpc::ClientContext;

absl::Status ToStatus(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

std::string NewRequestId() {
  std::random_device random;
  return absl::StrCat(absl::Hex(random()), "-", absl::Hex(random()), "-", absl::Hex(random()), "-",
                      absl::Hex(random()));
}

// Reads a stream to its end, or until `use` fails.
template <typename Response, typename Use>
absl::Status ReadStream(ClientContext& context, std::unique_ptr<grpc::ClientReader<Response>> stream, Use use) {
  absl::Status used;
  for (Response response; used.ok() && stream->Read(&response);) used = use(response);
  if (!used.ok()) context.TryCancel();
  used.Update(ToStatus(stream->Finish()));
  return used;
}

// Packs small files together and cuts large ones up. Returns early, with success, if the server ends the stream.
absl::Status WriteUploads(const std::vector<const Upload*>& uploads, grpc::ClientWriter<v1::UploadFilesRequest>& stream,
                          const std::function<void(double)>& progress) {
  double total = 1;
  for (const Upload* upload : uploads) total += static_cast<double>(upload->size);
  double sent = 0;
  v1::UploadFilesRequest batch;
  size_t batch_bytes = 0;
  for (const Upload* upload : uploads) {
    ASSIGN_OR_RETURN(const SharedBytes bytes, upload->Read());
    std::string_view rest = bytes.view();
    do {
      v1::UploadPiece& piece = *batch.add_pieces();
      piece.set_sha256(upload->sha256);
      piece.set_size_bytes(bytes.view().size());
      piece.set_data(rest.substr(0, kPieceBytes));
      rest.remove_prefix(piece.data().size());
      piece.set_more(!rest.empty());
      sent += static_cast<double>(piece.data().size());
      batch_bytes += piece.ByteSizeLong();
      if (batch_bytes < kPieceBytes && (upload != uploads.back() || piece.more())) continue;
      if (!stream.Write(batch)) return absl::OkStatus();
      progress(sent / total);
      batch.Clear();
      batch_bytes = 0;
    } while (!rest.empty());
  }
  return absl::OkStatus();
}

class GrpcClient final : public Client {
 public:
  explicit GrpcClient(std::unique_ptr<Connection> connection) : connection_(std::move(connection)) {}

  // Passes its warnings on. After an upgrade or a rebuild, answers should come from the new code.
  absl::Status CheckPrivateServer() {
    const ClientOptions& options = connection_->options();
    if (!connection_->is_private() || !options.start_server) return absl::OkStatus();
    ASSIGN_OR_RETURN(const v1::ServerStatus status, Status());
    for (const std::string& warning : status.warnings()) options.note(warning);
    const std::string wanted = BuildOf(options.server_program);
    if (wanted.empty() || status.build() == wanted) return absl::OkStatus();
    const absl::Status stopped = Stop(status.pid(), true);
    if (!absl::IsFailedPrecondition(stopped)) return connection_->Open();
    options.note(absl::StrCat("the private server is another build (version ", status.version(),
                              ") and has unfinished jobs, so it stays in use; `orrery server stop` replaces it"));
    return absl::OkStatus();
  }

  absl::Status SendFiles(v1::JobRequest& request, const std::function<void(double)>& progress,
                         std::optional<uint64_t> in_place_from) override {
    constexpr int kMostRounds = 32;
    if (!connection_->is_private()) in_place_from.reset();
    ManifestBuilder builder(request, in_place_from);
    RETURN_IF_ERROR(Stage(request, progress));
    for (int round = 0; round < kMostRounds; ++round) {
      v1::FindInputsRequest call;
      call.mutable_request()->Swap(&request);
      const auto missing = Unary(&v1::JobService::Stub::FindInputs, call);
      call.mutable_request()->Swap(&request);
      RETURN_IF_ERROR(missing.status());
      v1::Manifest& manifest = *request.mutable_manifest();
      if (missing->ByteSizeLong() == 0) return absl::OkStatus();
      for (const std::string& path : missing->search()) RETURN_IF_ERROR(builder.Search(path, manifest));
      v1::Manifest contents;
      for (const std::string& path : missing->read()) RETURN_IF_ERROR(builder.Read(path, contents));
      RETURN_IF_ERROR(Stage(contents, progress));
      manifest.MergeFrom(contents);
    }
    return absl::InternalError("the server keeps asking for files");
  }

  absl::StatusOr<v1::Job> Submit(v1::JobRequest request, const std::string& description) override {
    if (!request.has_manifest()) RETURN_IF_ERROR(SendFiles(request, [](double) {}, std::nullopt));
    v1::SubmitJobRequest call;
    *call.mutable_request() = std::move(request);
    call.set_description(ToValidUtf8(description));
    call.set_request_id(NewRequestId());
    ASSIGN_OR_RETURN(const auto response, Unary(&v1::JobService::Stub::SubmitJob, call));
    for (const std::string& note : response.notes()) connection_->options().note(note);
    return Remember(response.job());
  }

  absl::StatusOr<v1::Job> Get(const std::string& id) override {
    ASSIGN_OR_RETURN(const auto response, Unary(&v1::JobService::Stub::GetJob, About<v1::GetJobRequest>(id)));
    return Remember(response.job());
  }

  absl::StatusOr<v1::Job> Wait(const std::string& id, const std::function<void(const v1::Job&)>& on_change,
                               std::stop_token stop) override {
    v1::Job job;
    const auto watch = [&](ClientContext& context) {
      const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });
      const absl::Status status =
          ReadStream(context, StubOf<v1::JobService::Stub>().WatchJob(&context, About<v1::WatchJobRequest>(id)),
                     [&](const auto& change) {
                       connection_->Heard();
                       job = Remember(change.job());
                       on_change(job);
                       return absl::OkStatus();
                     });
      // A private server was stopped by its user, who does not want it started again.
      return absl::IsAborted(status) && !connection_->is_private() ? absl::UnavailableError(status.message()) : status;
    };
    RETURN_IF_ERROR(connection_->Call(watch, stop));
    return job;
  }

  absl::StatusOr<v1::Job> Cancel(const std::string& id) override {
    ASSIGN_OR_RETURN(const auto response, Unary(&v1::JobService::Stub::CancelJob, About<v1::CancelJobRequest>(id)));
    return Remember(response.job());
  }

  absl::Status Delete(const std::string& id) override {
    RETURN_IF_ERROR(Unary(&v1::JobService::Stub::DeleteJob, About<v1::DeleteJobRequest>(id)).status());
    create_times_.erase(id);
    return absl::OkStatus();
  }

  absl::StatusOr<v1::DeleteOldJobsResponse> DeleteOlderThan(std::chrono::seconds age) override {
    v1::DeleteOldJobsRequest call;
    call.set_older_than_s(age.count());
    return Unary(&v1::JobService::Stub::DeleteOldJobs, call);
  }

  absl::Status SetRetention(std::chrono::seconds retention) override {
    v1::SetRetentionRequest call;
    call.set_retention_s(retention.count());
    return Unary(&v1::ServerService::Stub::SetRetention, call).status();
  }

  absl::StatusOr<v1::PruneFilesResponse> PruneFiles(const v1::PruneFilesRequest& request) override {
    return Unary(&v1::FileService::Stub::PruneFiles, request);
  }

  absl::StatusOr<std::vector<v1::Job>> List(size_t limit) override { return List(limit, {}); }

  absl::StatusOr<v1::DescribeJobResponse> Describe(const std::string& id) override {
    return Unary(&v1::JobService::Stub::DescribeJob, About<v1::DescribeJobRequest>(id));
  }

  absl::StatusOr<std::vector<v1::Job>> List(size_t limit, v1::ListJobsRequest call) override {
    std::vector<v1::Job> jobs;
    while (jobs.size() < limit) {
      call.set_page_size(std::min<size_t>(limit - jobs.size(), UINT32_MAX));
      ASSIGN_OR_RETURN(const auto page, Unary(&v1::JobService::Stub::ListJobs, call));
      jobs.insert(jobs.end(), page.jobs().begin(), page.jobs().end());
      if (page.next_page_token().empty()) break;
      call.set_page_token(page.next_page_token());
    }
    return jobs;
  }

  absl::StatusOr<v1::JobResult> Result(const std::string& id) override {
    std::string bytes;
    RETURN_IF_ERROR(connection_->Call([&](ClientContext& context) {
      bytes.clear();
      return ReadStream(context,
                        StubOf<v1::JobService::Stub>().StreamJobResult(&context, About<v1::StreamJobResultRequest>(id)),
                        [&](const auto& piece) {
                          bytes += piece.data();
                          return absl::OkStatus();
                        });
    }));
    v1::JobResult result;
    if (!result.ParseFromString(bytes)) return absl::DataLossError(absl::StrCat("job ", id, " has a damaged result"));
    return result;
  }

  absl::Status Download(const std::string& id, const std::vector<std::string>& names,
                        const std::function<Path(const std::string&)>& destination) override {
    v1::DownloadArtifactsRequest call;
    call.set_job_id(ToValidUtf8(id));
    if (create_times_.contains(id)) *call.mutable_job_create_time() = create_times_.at(id);
    call.mutable_names()->Assign(names.begin(), names.end());
    std::optional<IncomingFile> file;
    const auto save = [&](const v1::DownloadArtifactsResponse& piece) {
      if (piece.offset_bytes() == 0 || !file) {
        if (!StaysBelow(piece.name())) {
          return absl::InternalError(absl::StrCat("the server sent an artifact called ", Quoted(piece.name())));
        }
        file.emplace(destination(piece.name()));
      }
      return file->Add(piece.data(), piece.offset_bytes() + piece.data().size() >= piece.size_bytes());
    };
    return connection_->Call([&](ClientContext& context) {
      return ReadStream(context, StubOf<v1::FileService::Stub>().DownloadArtifacts(&context, call), save);
    });
  }

  absl::StatusOr<v1::CalibrationFile> ListCalibrations() override {
    v1::CalibrationFile all;
    v1::ListCalibrationsRequest call;
    do {
      ASSIGN_OR_RETURN(const auto page, Unary(&v1::CalibrationService::Stub::ListCalibrations, call));
      all.mutable_calibrations()->MergeFrom(page.calibrations());
      call.set_page_token(page.next_page_token());
    } while (!call.page_token().empty());
    return all;
  }

  absl::StatusOr<v1::Calibration> GetCalibration(const std::string& name) override {
    v1::GetCalibrationRequest call;
    call.set_name(ToValidUtf8(name));
    ASSIGN_OR_RETURN(const auto response, Unary(&v1::CalibrationService::Stub::GetCalibration, call));
    return response.calibration();
  }

  absl::Status ImportCalibrations(const v1::CalibrationFile& file, bool replace) override {
    v1::ImportCalibrationsRequest call;
    *call.mutable_calibrations() = file.calibrations();
    call.set_replace(replace);
    return Unary(&v1::CalibrationService::Stub::ImportCalibrations, call).status();
  }

  absl::Status DeleteCalibration(const std::string& name) override {
    v1::DeleteCalibrationRequest call;
    call.set_name(ToValidUtf8(name));
    return Unary(&v1::CalibrationService::Stub::DeleteCalibration, call).status();
  }

  absl::StatusOr<v1::ServerStatus> Status() override {
    ASSIGN_OR_RETURN(const auto response,
                     Unary(&v1::ServerService::Stub::GetServerStatus, v1::GetServerStatusRequest()));
    return response.status();
  }

  absl::StatusOr<v1::GetEmbeddingsResponse> GetEmbeddings(const v1::GetEmbeddingsRequest& request) override {
    return Unary(&v1::GnnService::Stub::GetEmbeddings, request);
  }

  absl::StatusOr<v1::ListGnnDataResponse> ListGnnData() override {
    return Unary(&v1::GnnService::Stub::ListGnnData, v1::ListGnnDataRequest());
  }

  absl::Status DeleteGnnData(const v1::DeleteGnnDataRequest& request) override {
    return Unary(&v1::GnnService::Stub::DeleteGnnData, request).status();
  }

  absl::StatusOr<v1::FindNearestResponse> FindNearest(const v1::FindNearestRequest& request) override {
    return Unary(&v1::GnnService::Stub::FindNearest, request);
  }

  absl::StatusOr<v1::RollBackEmbeddingsResponse> RollBackEmbeddings(const std::string& name) override {
    // With the version in it, a call that is repeated does not undo itself.
    ASSIGN_OR_RETURN(const v1::ListGnnDataResponse list, ListGnnData());
    v1::RollBackEmbeddingsRequest request;
    request.set_name(name);
    for (const v1::GnnEmbeddingSet& previous : list.previous_sets()) {
      if (previous.name() == name) request.set_version(previous.version());
    }
    return Unary(&v1::GnnService::Stub::RollBackEmbeddings, request);
  }

  absl::StatusOr<v1::GnnEmbeddingSet> ExportEmbeddings(const v1::ExportEmbeddingsRequest& request, const Path& path,
                                                       const std::function<void(double)>& progress) override {
    v1::GnnEmbeddingSet set;
    std::optional<IncomingFile> file;
    uint64_t received = 0;
    uint64_t total = 0;
    const auto save = [&](const v1::ExportEmbeddingsResponse& piece) {
      if (piece.has_set() || !file) {
        if (file && file->is_written_through()) return absl::AbortedError("the server died during the export");
        set = piece.set();
        received = 0;
        total = piece.size_bytes();
        if (total == 0) return absl::FailedPreconditionError("the server is older than this client; upgrade it");
        if (request.parquet()) return file.emplace(path).Add("", false);
        return file.emplace(path).Add(
            request.classes() ? NpyHeader("<i8", {set.nodes()}) : NpyHeader("<f4", {set.nodes(), set.width()}), false);
      }
      received += piece.data().size();
      progress(static_cast<double>(received) / static_cast<double>(total));
      return file->Add(piece.data(), received == total);
    };
    RETURN_IF_ERROR(connection_->Call([&](ClientContext& context) {
      return ReadStream(context, StubOf<v1::GnnService::Stub>().ExportEmbeddings(&context, request), save);
    }));
    return set;
  }

  absl::Status BackUp(const Path& folder, const std::function<void(double)>& progress) override {
    RETURN_IF_ERROR(BackupWriter::Prepare(folder));
    return connection_->Call([&](ClientContext& context) {
      BackupWriter writer(folder);
      double received = 0;
      RETURN_IF_ERROR(
          ReadStream(context, StubOf<v1::ServerService::Stub>().BackUpStore(&context, {}), [&](const auto& piece) {
            received += static_cast<double>(piece.data().size());
            progress(received / static_cast<double>(piece.total_bytes()));
            return writer.Add(piece);
          }));
      return writer.Finish();
    });
  }

  absl::Status StopServer(bool only_if_idle) override {
    ASSIGN_OR_RETURN(const v1::ServerStatus status, Status());
    return Stop(status.pid(), only_if_idle);
  }

 private:
  absl::Status Stage(google::protobuf::Message& request, const std::function<void(double)>& progress) {
    ASSIGN_OR_RETURN(const std::vector<Upload> uploads, StageFiles(request));
    if (uploads.empty()) return absl::OkStatus();
    v1::FindMissingFilesRequest call;
    for (const Upload& upload : uploads) call.add_sha256(upload.sha256);
    ASSIGN_OR_RETURN(const auto found, Unary(&v1::FileService::Stub::FindMissingFiles, call));
    std::vector<const Upload*> missing;
    for (const uint32_t index : found.missing()) {
      if (index < uploads.size()) missing.push_back(&uploads[index]);
    }
    if (missing.empty()) return absl::OkStatus();
    return connection_->Call([&](ClientContext& context) {
      v1::UploadFilesResponse response;
      const auto stream = StubOf<v1::FileService::Stub>().UploadFiles(&context, &response);
      absl::Status status = WriteUploads(missing, *stream, progress);
      stream->WritesDone();
      status.Update(ToStatus(stream->Finish()));
      // The server knows files only by their hashes. If any is too large, the largest is.
      const Upload& largest = *std::ranges::max(missing, {}, &Upload::size);
      return absl::IsResourceExhausted(status) ? At(largest.path.native(), status) : status;
    });
  }

  // Names the job that this client first knew by the id, since a new or restored store gives ids out again.
  template <typename Request>
  Request About(const std::string& id) const {
    Request request;
    request.set_id(ToValidUtf8(id));
    if (create_times_.contains(id)) *request.mutable_create_time() = create_times_.at(id);
    return request;
  }

  v1::Job Remember(v1::Job job) {
    create_times_[job.id()] = job.create_time();
    return job;
  }

  // Made for each call, since reconnecting replaces the channel.
  template <typename Stub>
  Stub StubOf() const {
    return Stub(connection_->channel());
  }

  // Never repeated, or it could stop the successor.
  absl::Status Stop(pid_t pid, bool only_if_idle) {
    ClientContext context;
    connection_->Authorize(context);
    v1::StopServerRequest call;
    call.set_only_if_idle(only_if_idle);
    v1::StopServerResponse response;
    const absl::Status status = ToStatus(StubOf<v1::ServerService::Stub>().StopServer(&context, call, &response));
    if (!Connection::IsLoss(status)) RETURN_IF_ERROR(status);
    return WaitForExit(pid);
  }

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Unary(grpc::Status (Stub::*method)(ClientContext*, const Request&, Response*),
                                 const Request& request) {
    Response response;
    RETURN_IF_ERROR(connection_->Call(
        [&](ClientContext& context) { return ToStatus((StubOf<Stub>().*method)(&context, request, &response)); }));
    return response;
  }

  const std::unique_ptr<Connection> connection_;
  std::map<std::string, google::protobuf::Timestamp> create_times_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Client>> Client::Connect(ClientOptions options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Connection> connection, Connection::Make(std::move(options)));
  auto client = std::make_unique<GrpcClient>(std::move(connection));
  RETURN_IF_ERROR(client->CheckPrivateServer());
  return client;
}

}  // namespace orrery::client
