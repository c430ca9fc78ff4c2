#include "client/client.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <random>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "base/os/identity.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/messages.h"
#include "client/backup.h"
#include "client/incoming_file.h"
#include "client/local_files.h"
#include "client/npy.h"
#include "client/private_server.h"
#include "grpcpp/create_channel.h"
#include "orrery/v1/calibrations.grpc.pb.h"
#include "orrery/v1/files.grpc.pb.h"
#include "orrery/v1/gnn.grpc.pb.h"
#include "orrery/v1/jobs.grpc.pb.h"
#include "orrery/v1/server.grpc.pb.h"

namespace orrery::client {
namespace {

using grpc::ClientContext;

// Enough to outlast a server that is just exiting, and a job that kills it; both take one or two.
constexpr int kMostReconnects = 8;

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
  GrpcClient(ClientOptions options, std::optional<DataDir> dir) : options_(std::move(options)), dir_(std::move(dir)) {
    if (options_.server_program.empty()) options_.server_program = SiblingProgram("orreryd");
  }

  absl::Status ReadCredentials() {
    if (dir_) return absl::OkStatus();
    if (!options_.token_file.empty()) {
      ASSIGN_OR_RETURN(const std::vector<std::string> tokens, ReadTokens(options_.token_file));
      authorization_ = kBearerScheme + tokens.front();
    }
    if (options_.tls.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const TlsFiles tls, ReadTlsFiles(options_.tls));
    credentials_ = grpc::SslCredentials(
        {.pem_root_certs = tls.authorities, .pem_private_key = tls.key, .pem_cert_chain = tls.certificate});
    return absl::OkStatus();
  }

  absl::Status Open() {
    std::string target = options_.server;
    if (dir_) {
      if (options_.start_server) {
        RETURN_IF_ERROR(EnsurePrivateServer(*dir_, options_.server_program));
      } else if (!PrivateServerListens(*dir_)) {
        return absl::UnavailableError(absl::StrCat("no server is running for ", dir_->root().native()));
      }
      ASSIGN_OR_RETURN(socket_, ShortSocketPath::To(dir_->socket()));
      target = "unix:" + socket_.path();
    }
    grpc::ChannelArguments arguments;
    // A web proxy in the environment is meant for the web. And a new channel must not inherit an old one's back-off.
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    // Call() repeats calls to a private server, and nobody inspects a command's channel. Both cost time at the start.
    if (dir_) arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
    arguments.SetMaxReceiveMessageSize(-1);
    // Notices a host that vanished during a long watch. A server allows one ping in 5 minutes.
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 330'000);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    const auto channel = grpc::CreateCustomChannel(target, credentials_, arguments);
    gnn_ = v1::GnnService::NewStub(channel);
    jobs_ = v1::JobService::NewStub(channel);
    files_ = v1::FileService::NewStub(channel);
    calibrations_ = v1::CalibrationService::NewStub(channel);
    server_ = v1::ServerService::NewStub(channel);
    return absl::OkStatus();
  }

  // After an upgrade or a rebuild, answers should come from the new code.
  absl::Status ReplaceOtherBuild() {
    if (!dir_ || !options_.start_server) return absl::OkStatus();
    ASSIGN_OR_RETURN(const v1::ServerStatus status, Status());
    const std::string wanted = BuildOf(options_.server_program);
    if (wanted.empty() || status.build() == wanted) return absl::OkStatus();
    const absl::Status stopped = Stop(status.pid(), true);
    if (!absl::IsFailedPrecondition(stopped)) return Open();
    options_.note(absl::StrCat("the private server is another build (version ", status.version(),
                               ") and has unfinished jobs, so it stays in use; `orrery server stop` replaces it"));
    return absl::OkStatus();
  }

  absl::Status SendFiles(v1::JobRequest& request, const std::function<void(double)>& progress) override {
    ASSIGN_OR_RETURN(const std::vector<Upload> uploads, StageFiles(request));
    if (uploads.empty()) return absl::OkStatus();
    v1::FindMissingFilesRequest call;
    for (const Upload& upload : uploads) call.add_sha256(upload.sha256);
    ASSIGN_OR_RETURN(const auto found, Unary(files_, &v1::FileService::Stub::FindMissingFiles, call));
    std::vector<const Upload*> missing;
    for (const uint32_t index : found.missing()) {
      if (index < uploads.size()) missing.push_back(&uploads[index]);
    }
    if (missing.empty()) return absl::OkStatus();
    return Call([&](ClientContext& context) {
      v1::UploadFilesResponse response;
      const auto stream = files_->UploadFiles(&context, &response);
      absl::Status status = WriteUploads(missing, *stream, progress);
      stream->WritesDone();
      status.Update(ToStatus(stream->Finish()));
      // The server knows files only by their hashes. If any is too large, the largest is.
      const Upload& largest = *std::ranges::max(missing, {}, &Upload::size);
      return absl::IsResourceExhausted(status) ? At(largest.path.native(), status) : status;
    });
  }

  absl::StatusOr<v1::Job> Submit(v1::JobRequest request, const std::string& description) override {
    RETURN_IF_ERROR(SendFiles(request, [](double) {}));
    v1::SubmitJobRequest call;
    *call.mutable_request() = std::move(request);
    call.set_description(ToValidUtf8(description));
    call.set_request_id(NewRequestId());
    ASSIGN_OR_RETURN(const auto response, Unary(jobs_, &v1::JobService::Stub::SubmitJob, call));
    return response.job();
  }

  absl::StatusOr<v1::Job> Get(const std::string& id) override {
    ASSIGN_OR_RETURN(const auto response, Unary(jobs_, &v1::JobService::Stub::GetJob, About<v1::GetJobRequest>(id)));
    return response.job();
  }

  absl::StatusOr<v1::Job> Wait(const std::string& id, const std::function<void(const v1::Job&)>& on_change,
                               std::stop_token stop) override {
    v1::Job job;
    const auto watch = [&](ClientContext& context) {
      const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });
      const absl::Status status =
          ReadStream(context, jobs_->WatchJob(&context, About<v1::WatchJobRequest>(id)), [&](const auto& change) {
            Heard();
            job = change.job();
            on_change(job);
            return absl::OkStatus();
          });
      // A private server was stopped by its user, who does not want it started again.
      return absl::IsAborted(status) && !dir_ ? absl::UnavailableError(status.message()) : status;
    };
    RETURN_IF_ERROR(Call(watch, stop));
    return job;
  }

  absl::StatusOr<v1::Job> Cancel(const std::string& id) override {
    ASSIGN_OR_RETURN(const auto response,
                     Unary(jobs_, &v1::JobService::Stub::CancelJob, About<v1::CancelJobRequest>(id)));
    return response.job();
  }

  absl::Status Delete(const std::string& id) override {
    return Unary(jobs_, &v1::JobService::Stub::DeleteJob, About<v1::DeleteJobRequest>(id)).status();
  }

  absl::StatusOr<v1::PruneFilesResponse> PruneFiles(const v1::PruneFilesRequest& request) override {
    return Unary(files_, &v1::FileService::Stub::PruneFiles, request);
  }

  absl::StatusOr<std::vector<v1::Job>> List(size_t limit) override {
    std::vector<v1::Job> jobs;
    for (v1::ListJobsRequest call; jobs.size() < limit;) {
      call.set_page_size(std::min<size_t>(limit - jobs.size(), UINT32_MAX));
      ASSIGN_OR_RETURN(const auto page, Unary(jobs_, &v1::JobService::Stub::ListJobs, call));
      jobs.insert(jobs.end(), page.jobs().begin(), page.jobs().end());
      if (page.next_page_token().empty()) break;
      call.set_page_token(page.next_page_token());
    }
    return jobs;
  }

  absl::StatusOr<v1::JobResult> Result(const std::string& id) override {
    std::string bytes;
    RETURN_IF_ERROR(Call([&](ClientContext& context) {
      bytes.clear();
      return ReadStream(context, jobs_->StreamJobResult(&context, About<v1::StreamJobResultRequest>(id)),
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
    return Call(
        [&](ClientContext& context) { return ReadStream(context, files_->DownloadArtifacts(&context, call), save); });
  }

  absl::StatusOr<v1::CalibrationFile> ListCalibrations() override {
    v1::CalibrationFile all;
    v1::ListCalibrationsRequest call;
    do {
      ASSIGN_OR_RETURN(const auto page, Unary(calibrations_, &v1::CalibrationService::Stub::ListCalibrations, call));
      all.mutable_calibrations()->MergeFrom(page.calibrations());
      call.set_page_token(page.next_page_token());
    } while (!call.page_token().empty());
    return all;
  }

  absl::StatusOr<v1::Calibration> GetCalibration(const std::string& name) override {
    v1::GetCalibrationRequest call;
    call.set_name(ToValidUtf8(name));
    ASSIGN_OR_RETURN(const auto response, Unary(calibrations_, &v1::CalibrationService::Stub::GetCalibration, call));
    return response.calibration();
  }

  absl::Status ImportCalibrations(const v1::CalibrationFile& file, bool replace) override {
    v1::ImportCalibrationsRequest call;
    *call.mutable_calibrations() = file.calibrations();
    call.set_replace(replace);
    return Unary(calibrations_, &v1::CalibrationService::Stub::ImportCalibrations, call).status();
  }

  absl::Status DeleteCalibration(const std::string& name) override {
    v1::DeleteCalibrationRequest call;
    call.set_name(ToValidUtf8(name));
    return Unary(calibrations_, &v1::CalibrationService::Stub::DeleteCalibration, call).status();
  }

  absl::StatusOr<v1::ServerStatus> Status() override {
    ASSIGN_OR_RETURN(const auto response,
                     Unary(server_, &v1::ServerService::Stub::GetServerStatus, v1::GetServerStatusRequest()));
    return response.status();
  }

  absl::StatusOr<v1::GetEmbeddingsResponse> GetEmbeddings(const v1::GetEmbeddingsRequest& request) override {
    return Unary(gnn_, &v1::GnnService::Stub::GetEmbeddings, request);
  }

  absl::StatusOr<v1::ListGnnDataResponse> ListGnnData() override {
    return Unary(gnn_, &v1::GnnService::Stub::ListGnnData, v1::ListGnnDataRequest());
  }

  absl::Status DeleteGnnData(const v1::DeleteGnnDataRequest& request) override {
    return Unary(gnn_, &v1::GnnService::Stub::DeleteGnnData, request).status();
  }

  absl::StatusOr<v1::GnnEmbeddingSet> ExportEmbeddings(const v1::ExportEmbeddingsRequest& request, const Path& path,
                                                       const std::function<void(double)>& progress) override {
    v1::GnnEmbeddingSet set;
    std::optional<IncomingFile> file;
    uint64_t received = 0;
    const auto save = [&](const v1::ExportEmbeddingsResponse& piece) {
      if (piece.has_set() || !file) {
        if (file && file->is_written_through()) return absl::AbortedError("the server died during the export");
        set = piece.set();
        received = 0;
        return file.emplace(path).Add(
            request.classes() ? NpyHeader("<i8", {set.nodes()}) : NpyHeader("<f4", {set.nodes(), set.width()}), false);
      }
      const uint64_t total = set.nodes() * (request.classes() ? sizeof(int64_t) : set.width() * sizeof(float));
      received += piece.data().size();
      progress(static_cast<double>(received) / static_cast<double>(total));
      return file->Add(piece.data(), received == total);
    };
    RETURN_IF_ERROR(Call(
        [&](ClientContext& context) { return ReadStream(context, gnn_->ExportEmbeddings(&context, request), save); }));
    return set;
  }

  absl::Status BackUp(const Path& folder, const std::function<void(double)>& progress) override {
    RETURN_IF_ERROR(BackupWriter::Prepare(folder));
    return Call([&](ClientContext& context) {
      BackupWriter writer(folder);
      double received = 0;
      RETURN_IF_ERROR(ReadStream(context, server_->BackUpStore(&context, {}), [&](const auto& piece) {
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
  template <typename Request>
  static Request About(const std::string& id) {
    Request request;
    request.set_id(ToValidUtf8(id));
    return request;
  }

  void Authorize(ClientContext& context) const {
    if (!authorization_.empty()) context.AddMetadata(kAuthorizationKey, authorization_);
  }

  // A failed handshake looks like any other broken connection.
  std::string_view TlsHint(const absl::Status& status) const {
    if (dir_ || !absl::StrContains(status.message(), "failed to connect") ||
        absl::StrContains(status.message(), "Connection refused")) {
      return "";
    }
    if (options_.tls.empty()) return ". If it serves TLS, give --tls-ca";
    return ". Check --tls-ca, that the server's certificate names this address, and whether it wants a --tls-cert";
  }

  // Never repeated, or it could stop the successor.
  absl::Status Stop(pid_t pid, bool only_if_idle) {
    ClientContext context;
    Authorize(context);
    v1::StopServerRequest call;
    call.set_only_if_idle(only_if_idle);
    v1::StopServerResponse response;
    const absl::Status status = ToStatus(server_->StopServer(&context, call, &response));
    if (!LostConnection(status)) RETURN_IF_ERROR(status);
    return WaitForExit(pid);
  }

  // A server that shuts down cancels the calls in progress.
  static bool LostConnection(const absl::Status& status) {
    return absl::IsUnavailable(status) || absl::IsCancelled(status);
  }

  // Every call may be repeated: reads and uploads by nature, a submission through its request id.
  absl::Status Call(absl::FunctionRef<absl::Status(ClientContext&)> attempt, const std::stop_token& stop = {}) {
    for (int reconnects = 0;; ++reconnects) {
      ClientContext context;
      Authorize(context);
      absl::Status status = attempt(context);
      if (!status.ok() && stop.stop_requested()) {
        if (lost_at_) has_answered_ = false;  // Whoever gives up waiting should not wait in the next call.
        return absl::CancelledError("interrupted");
      }
      if (!LostConnection(status)) {
        Heard();
        return status;
      }
      if (dir_ ? reconnects == kMostReconnects : !ExpectsReturn()) {
        return absl::UnavailableError(absl::StrCat("cannot reach the server at ",
                                                   dir_ ? dir_->socket().native() : options_.server, ": ",
                                                   status.message(), TlsHint(status)));
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(5 << std::min(reconnects, kMostReconnects - 1)));
      RETURN_IF_ERROR(Open());
    }
  }

  void Heard() {
    has_answered_ = true;
    lost_at_.reset();
  }

  // Whether to keep trying a named server. One outage counts once, over all calls.
  bool ExpectsReturn() {
    if (!has_answered_) return false;
    const auto now = std::chrono::steady_clock::now();
    if (!lost_at_) {
      lost_at_ = now;
      options_.note(absl::StrCat("lost the server at ", options_.server, "; waiting for it to come back"));
    }
    return now - *lost_at_ < options_.patience;
  }

  // Takes the stub by reference, since reconnecting replaces it.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Unary(const std::unique_ptr<Stub>& stub,
                                 grpc::Status (Stub::*method)(ClientContext*, const Request&, Response*),
                                 const Request& request) {
    Response response;
    RETURN_IF_ERROR(
        Call([&](ClientContext& context) { return ToStatus((*stub.*method)(&context, request, &response)); }));
    return response;
  }

  ClientOptions options_;
  const std::optional<DataDir> dir_;  // Set for a private server.
  ShortSocketPath socket_;
  std::shared_ptr<grpc::ChannelCredentials> credentials_ = grpc::InsecureChannelCredentials();
  std::string authorization_;
  bool has_answered_ = false;
  std::optional<std::chrono::steady_clock::time_point> lost_at_;
  std::unique_ptr<v1::GnnService::Stub> gnn_;
  std::unique_ptr<v1::JobService::Stub> jobs_;
  std::unique_ptr<v1::FileService::Stub> files_;
  std::unique_ptr<v1::CalibrationService::Stub> calibrations_;
  std::unique_ptr<v1::ServerService::Stub> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Client>> Client::Connect(ClientOptions options) {
  std::optional<DataDir> dir;
  if (options.server.empty()) {
    ASSIGN_OR_RETURN(dir, DataDir::Find(options.data_dir));
  }
  auto client = std::make_unique<GrpcClient>(std::move(options), std::move(dir));
  RETURN_IF_ERROR(client->ReadCredentials());
  RETURN_IF_ERROR(client->Open());
  RETURN_IF_ERROR(client->ReplaceOtherBuild());
  return client;
}

}  // namespace orrery::client
