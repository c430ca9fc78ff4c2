#include "orrery/v1/gnn.grpc.pb.h"
#include "server/rpc/calls.h"
#include "server/rpc/services.h"

namespace orrery::server {
namespace {

class GnnHandlers final : public v1::GnnService::StreamedService {
 public:
  explicit GnnHandlers(Calls& calls) : calls_(calls), sets_(calls.backend.sets) {}

  grpc::Status StreamedGetEmbeddings(ServerContext* context,
                                     Unary<v1::GetEmbeddingsRequest, v1::GetEmbeddingsResponse>* stream) override {
    return calls_.Serve(*context, "GetEmbeddings", *stream, [&](auto& request, auto& response) {
      RETURN_IF_ERROR(sets_.Get(request, response));
      calls_.backend.metrics.LookedUp(request.ids_size());
      return absl::OkStatus();
    });
  }

  grpc::Status StreamedExportEmbeddings(
      ServerContext* context, Streaming<v1::ExportEmbeddingsRequest, v1::ExportEmbeddingsResponse>* stream) override {
    return calls_.Serve(*context, "ExportEmbeddings", *stream, [&](const auto& request) {
      const auto send = [&](const v1::ExportEmbeddingsResponse& piece) {
        if (!stream->Write(piece)) return absl::CancelledError();
        calls_.backend.metrics.Downloaded(piece.data().size());
        return absl::OkStatus();
      };
      return sets_.Export(request, send);
    });
  }

  grpc::Status StreamedListGnnData(ServerContext* context,
                                   Unary<v1::ListGnnDataRequest, v1::ListGnnDataResponse>* stream) override {
    return calls_.Serve(*context, "ListGnnData", *stream, [&](auto&, auto& response) { return sets_.List(response); });
  }

  grpc::Status StreamedDeleteGnnData(ServerContext* context,
                                     Unary<v1::DeleteGnnDataRequest, v1::DeleteGnnDataResponse>* stream) override {
    return calls_.Serve(*context, "DeleteGnnData", *stream,
                        [&](auto& request, auto&) { return sets_.Delete(request); });
  }

 private:
  Calls& calls_;
  EmbeddingSets& sets_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeGnnService(Calls& calls) { return std::make_unique<GnnHandlers>(calls); }

}  // namespace orrery::server
