#include "orrery/v1/calibrations.grpc.pb.h"
#include "server/rpc/calls.h"
#include "server/rpc/services.h"

namespace orrery::server {
namespace {

class CalibrationHandlers final : public v1::CalibrationService::StreamedService {
 public:
  explicit CalibrationHandlers(Calls& calls) : calls_(calls), store_(calls.backend.store.calibrations()) {}

  grpc::Status StreamedListCalibrations(
      ServerContext* context, Unary<v1::ListCalibrationsRequest, v1::ListCalibrationsResponse>* stream) override {
    return calls_.Serve(*context, "ListCalibrations", *stream, [&](auto& request, auto& response) {
      ASSIGN_OR_RETURN(const storage::CalibrationStore::Page page, store_.List(request.page_token()));
      response.mutable_calibrations()->Assign(page.calibrations.begin(), page.calibrations.end());
      if (page.more) response.set_next_page_token(page.calibrations.back().name());
      return absl::OkStatus();
    });
  }

  grpc::Status StreamedGetCalibration(ServerContext* context,
                                      Unary<v1::GetCalibrationRequest, v1::GetCalibrationResponse>* stream) override {
    return calls_.Serve(*context, "GetCalibration", *stream, [&](auto& request, auto& response) {
      ASSIGN_OR_RETURN(*response.mutable_calibration(), store_.Get(request.name()));
      return absl::OkStatus();
    });
  }

  grpc::Status StreamedImportCalibrations(
      ServerContext* context, Unary<v1::ImportCalibrationsRequest, v1::ImportCalibrationsResponse>* stream) override {
    return calls_.Serve(
        *context, "ImportCalibrations", *stream,
        [&](auto& request, auto&) {
          RETURN_IF_ERROR(calls_.backend.store.content().CheckRoom(request.ByteSizeLong()));
          std::vector<v1::Calibration> calibrations(request.calibrations().begin(), request.calibrations().end());
          return store_.Put(calibrations, request.replace());
        },
        Calls::Size::kMayBeLarge);
  }

  grpc::Status StreamedDeleteCalibration(
      ServerContext* context, Unary<v1::DeleteCalibrationRequest, v1::DeleteCalibrationResponse>* stream) override {
    return calls_.Serve(*context, "DeleteCalibration", *stream,
                        [&](auto& request, auto&) { return store_.Delete(request.name()); });
  }

 private:
  Calls& calls_;
  storage::CalibrationStore& store_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeCalibrationService(Calls& calls) {
  return std::make_unique<CalibrationHandlers>(calls);
}

}  // namespace orrery::server
