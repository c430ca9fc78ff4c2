#include "orrery/v1/gnn.grpc.pb.h"
#include "server/embeddings/open_set.h"
#include "server/rpc/calls.h"
#include "server/rpc/services.h"

namespace orrery::server {
namespace {

class GnnHandlers final : public v1::GnnService::StreamedService {
 public:
  explicit GnnHandlers(Calls& calls) : calls_(calls), sets_(calls.backend.sets) {}

  grpc::Status StreamedGetEmbeddings(ServerContext* context,
                                     Unary<v1::GetEmbeddingsRequest, v1::GetEmbeddingsResponse>* stream) override {
    return calls_.Serve(*context, "GetEmbeddings", *stream, [&](auto& request, auto& response) -> absl::Status {
      ASSIGN_OR_RETURN(const auto set, sets_.Open(request.name(), request.version()));
      RETURN_IF_ERROR(LookUp(*set, request, response));
      calls_.backend.metrics.LookedUp(request.ids_size());
      return absl::OkStatus();
    });
  }

  grpc::Status StreamedExportEmbeddings(
      ServerContext* context, Streaming<v1::ExportEmbeddingsRequest, v1::ExportEmbeddingsResponse>* stream) override {
    return calls_.Serve(*context, "ExportEmbeddings", *stream, [&](const auto& request) -> absl::Status {
      const auto send = [&](const v1::ExportEmbeddingsResponse& piece) {
        if (!stream->Write(piece)) return absl::CancelledError();
        calls_.backend.metrics.Downloaded(piece.data().size());
        return absl::OkStatus();
      };
      ASSIGN_OR_RETURN(const auto set, sets_.Open(request.name(), request.version()));
      return ExportSet(*set, request, calls_.backend.store.content(), [&] { return context->IsCancelled(); }, send);
    });
  }

  grpc::Status StreamedFindNearest(ServerContext* context,
                                   Unary<v1::FindNearestRequest, v1::FindNearestResponse>* stream) override {
    return calls_.Serve(*context, "FindNearest", *stream, [&](auto& request, auto& response) -> absl::Status {
      ASSIGN_OR_RETURN(const auto set, sets_.Open(request.name(), request.version()));
      return SearchNearest(*set, request, [&] { return context->IsCancelled(); }, response);
    });
  }

  grpc::Status StreamedRollBackEmbeddings(
      ServerContext* context, Unary<v1::RollBackEmbeddingsRequest, v1::RollBackEmbeddingsResponse>* stream) override {
    return calls_.Serve(*context, "RollBackEmbeddings", *stream,
                        [&](auto& request, auto& response) { return sets_.RollBack(request, response); });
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
