// Talks to an orreryd: a named one, or the private one of a data directory, which it starts, and starts again if it
// dies or idles out between two calls.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/credentials.h"
#include "base/os/file.h"

namespace orrery::v1 {
class Calibration;
class CalibrationFile;
class DeleteGnnDataRequest;
class DeleteOldJobsResponse;
class DescribeJobResponse;
class ExportEmbeddingsRequest;
class FindNearestRequest;
class FindNearestResponse;
class GetEmbeddingsRequest;
class GetEmbeddingsResponse;
class GnnEmbeddingSet;
class Job;
class JobRequest;
class JobResult;
class ListGnnDataResponse;
class ListJobsRequest;
class PruneFilesRequest;
class PruneFilesResponse;
class RollBackEmbeddingsResponse;
class ServerStatus;
}  // namespace orrery::v1

namespace orrery::client {

struct ClientOptions {
  std::string server;        // "HOST:PORT" or "unix:PATH"; empty for the private server.
  std::string data_dir;      // The private server's; empty for the default.
  Path server_program;       // Empty for the orreryd beside this program.
  bool start_server = true;  // If false, calls fail with kUnavailable while no private server runs.

  // For a named server. The first token of the file is sent, and any of the paths in `tls` turns TLS on.
  // Without a file, the client sends the token that a server of the same user made for that address, if there is one.
  std::string token_file;
  TlsFiles tls;
  bool insecure = false;  // Lets the token travel to another host without TLS.

  // How long a call waits for a named server to come back. One that has never answered gets no second try.
  std::chrono::seconds patience = std::chrono::minutes(5);

  // Hears what the user should know but need not act on.
  std::function<void(const std::string&)> note = [](const std::string&) {};
};

// Not thread-safe. A stop token ends the call with kCancelled, and leaves the job alone. An id stays bound to the
// job that this client first submitted or saw under it: if the server's store is replaced, that job is kNotFound.
class Client {
 public:
  static absl::StatusOr<std::unique_ptr<Client>> Connect(ClientOptions options);
  virtual ~Client() = default;

  // Sends the LocalFile()s in `request` that the server lacks, and puts their content or hash in their place. Then
  // gives it a manifest of the files that its paths name. A private server reads those of `in_place_from` bytes or more
  // where they lie.
  virtual absl::Status SendFiles(v1::JobRequest& request, const std::function<void(double fraction)>& progress,
                                 std::optional<uint64_t> in_place_from = std::nullopt) = 0;

  // Sends the files, unless the request has its manifest. Once it returns, the job is on the server's disk.
  virtual absl::StatusOr<v1::Job> Submit(v1::JobRequest request, const std::string& description) = 0;

  virtual absl::StatusOr<v1::Job> Get(const std::string& id) = 0;

  // Returns the job once it has ended, in whatever state.
  virtual absl::StatusOr<v1::Job> Wait(const std::string& id, const std::function<void(const v1::Job&)>& on_change,
                                       std::stop_token stop) = 0;

  virtual absl::StatusOr<v1::Job> Cancel(const std::string& id) = 0;
  virtual absl::Status Delete(const std::string& id) = 0;

  // Deletes the jobs that ended at least this long ago, and the uploads that only they needed.
  virtual absl::StatusOr<v1::DeleteOldJobsResponse> DeleteOlderThan(std::chrono::seconds age) = 0;

  // Makes a private server do that by itself from now on; zero ends it.
  virtual absl::Status SetRetention(std::chrono::seconds retention) = 0;

  // Newest first.
  virtual absl::StatusOr<std::vector<v1::Job>> List(size_t limit) = 0;
  virtual absl::StatusOr<std::vector<v1::Job>> List(size_t limit, v1::ListJobsRequest filter) = 0;

  virtual absl::StatusOr<v1::DescribeJobResponse> Describe(const std::string& id) = 0;

  virtual absl::StatusOr<v1::JobResult> Result(const std::string& id) = 0;

  // Writes the artifacts in `names`, or all if there are none, each to `destination(name)`.
  virtual absl::Status Download(const std::string& id, const std::vector<std::string>& names,
                                const std::function<Path(const std::string& name)>& destination) = 0;

  // All of them, by name.
  virtual absl::StatusOr<v1::CalibrationFile> ListCalibrations() = 0;
  virtual absl::StatusOr<v1::Calibration> GetCalibration(const std::string& name) = 0;
  virtual absl::Status ImportCalibrations(const v1::CalibrationFile& file, bool replace) = 0;
  virtual absl::Status DeleteCalibration(const std::string& name) = 0;

  virtual absl::StatusOr<v1::ServerStatus> Status() = 0;

  virtual absl::StatusOr<v1::GetEmbeddingsResponse> GetEmbeddings(const v1::GetEmbeddingsRequest& request) = 0;
  virtual absl::StatusOr<v1::ListGnnDataResponse> ListGnnData() = 0;
  virtual absl::Status DeleteGnnData(const v1::DeleteGnnDataRequest& request) = 0;
  virtual absl::StatusOr<v1::FindNearestResponse> FindNearest(const v1::FindNearestRequest& request) = 0;

  // Brings back the set's previous version.
  virtual absl::StatusOr<v1::RollBackEmbeddingsResponse> RollBackEmbeddings(const std::string& name) = 0;

  // Writes a .npy or a Parquet file, and returns the version of the set that it holds.
  virtual absl::StatusOr<v1::GnnEmbeddingSet> ExportEmbeddings(
      const v1::ExportEmbeddingsRequest& request, const Path& path,
      const std::function<void(double fraction)>& progress) = 0;

  // Copies the server's store into a new or empty folder.
  virtual absl::Status BackUp(const Path& folder, const std::function<void(double fraction)>& progress) = 0;

  // Deletes the uploads that no job names.
  virtual absl::StatusOr<v1::PruneFilesResponse> PruneFiles(const v1::PruneFilesRequest& request) = 0;

  // Returns when the private server has exited.
  virtual absl::Status StopServer(bool only_if_idle) = 0;
};

}  // namespace orrery::client
