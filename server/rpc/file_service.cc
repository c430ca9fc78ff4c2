#include "orrery/v1/files.grpc.pb.h"
#include "server/rpc/calls.h"
#include "server/rpc/services.h"

namespace orrery::server {
namespace {

constexpr uint32_t kUsualUnusedS = 3600;

class FileHandlers final : public v1::FileService::StreamedService {
 public:
  explicit FileHandlers(Calls& calls) : calls_(calls), store_(calls.backend.store) {}

  grpc::Status StreamedFindMissingFiles(
      ServerContext* context, Unary<v1::FindMissingFilesRequest, v1::FindMissingFilesResponse>* stream) override {
    return calls_.Serve(*context, "FindMissingFiles", *stream, [&](auto& request, auto& response) {
      for (int i = 0; i < request.sha256_size(); ++i) {
        store_.blobs().Claim(request.sha256(i));
        if (!store_.blobs().Has(request.sha256(i))) response.add_missing(i);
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

  grpc::Status StreamedDownloadArtifacts(
      ServerContext* context, Streaming<v1::DownloadArtifactsRequest, v1::DownloadArtifactsResponse>* stream) override {
    return calls_.Serve(*context, "DownloadArtifacts", *stream, [&](const auto& request) {
      RETURN_IF_ERROR(calls_.RequireSuccess(request.job_id(), request.job_create_time()));
      std::vector<std::string> names(request.names().begin(), request.names().end());
      if (names.empty()) {
        ASSIGN_OR_RETURN(names, store_.jobs().ArtifactNames(request.job_id()));
      }
      for (const std::string& name : names) RETURN_IF_ERROR(SendArtifact(request.job_id(), name, *stream));
      return absl::OkStatus();
    });
  }

  grpc::Status StreamedPruneFiles(ServerContext* context,
                                  Unary<v1::PruneFilesRequest, v1::PruneFilesResponse>* stream) override {
    return calls_.Serve(*context, "PruneFiles", *stream, [&](auto& request, auto& response) {
      const uint32_t unused_s = request.has_unused_for_s() ? request.unused_for_s() : kUsualUnusedS;
      ASSIGN_OR_RETURN(const Collected collected, calls_.CollectOlderThan(unused_s, /*jobs_too=*/false));
      response.set_files(collected.uploads);
      return absl::OkStatus();
    });
  }

 private:
  absl::Status SendArtifact(const std::string& job_id, const std::string& name,
                            Streaming<v1::DownloadArtifactsRequest, v1::DownloadArtifactsResponse>& stream) {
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

}  // namespace

std::unique_ptr<grpc::Service> MakeFileService(Calls& calls) { return std::make_unique<FileHandlers>(calls); }

}  // namespace orrery::server
