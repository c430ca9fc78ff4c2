#include "absl/cleanup/cleanup.h"
#include "orrery/v1/server.grpc.pb.h"
#include "server/rpc/calls.h"
#include "server/rpc/services.h"

namespace orrery::server {
namespace {

class ServerHandlers final : public v1::ServerService::StreamedService {
 public:
  explicit ServerHandlers(Calls& calls) : calls_(calls) {}

  grpc::Status StreamedGetServerStatus(
      ServerContext* context, Unary<v1::GetServerStatusRequest, v1::GetServerStatusResponse>* stream) override {
    return calls_.Serve(*context, "GetServerStatus", *stream, [&](auto&, auto& response) {
      calls_.backend.describe(*response.mutable_status());
      return absl::OkStatus();
    });
  }

  grpc::Status StreamedStopServer(ServerContext* context,
                                  Unary<v1::StopServerRequest, v1::StopServerResponse>* stream) override {
    return calls_.Serve(*context, "StopServer", *stream,
                        [&](auto& request, auto&) { return calls_.backend.stop(request.only_if_idle()); });
  }

  grpc::Status StreamedSetRetention(ServerContext* context,
                                    Unary<v1::SetRetentionRequest, v1::SetRetentionResponse>* stream) override {
    return calls_.Serve(*context, "SetRetention", *stream, [&](auto& request, auto&) {
      return calls_.backend.set_retention(std::chrono::seconds(std::min<uint64_t>(request.retention_s(), UINT32_MAX)));
    });
  }

  grpc::Status StreamedBackUpStore(ServerContext* context,
                                   Streaming<v1::BackUpStoreRequest, v1::BackUpStoreResponse>* stream) override {
    return calls_.Serve(*context, "BackUpStore", *stream, [&](const auto&) {
      storage::Store& store = calls_.backend.store;
      const Path snapshot = store.content().NewScratchPath();
      const absl::Cleanup remove_snapshot = [&] { RemoveTree(snapshot); };
      ASSIGN_OR_RETURN(const std::vector<Path> names, store.Snapshot(snapshot));
      v1::BackUpStoreResponse piece;
      ASSIGN_OR_RETURN(const uint64_t total, SizeOfTree(snapshot));
      piece.set_total_bytes(total);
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

}  // namespace

std::unique_ptr<grpc::Service> MakeServerService(Calls& calls) { return std::make_unique<ServerHandlers>(calls); }

}  // namespace orrery::server
