// The services of the API, one to a file. A handler validates, calls the queue or the store, and no more.
#pragma once

#include <memory>

namespace grpc {
class Service;
}

namespace orrery::server {

class Calls;

std::unique_ptr<grpc::Service> MakeJobService(Calls& calls);
std::unique_ptr<grpc::Service> MakeFileService(Calls& calls);
std::unique_ptr<grpc::Service> MakeCalibrationService(Calls& calls);
std::unique_ptr<grpc::Service> MakeServerService(Calls& calls);
std::unique_ptr<grpc::Service> MakeGnnService(Calls& calls);

}  // namespace orrery::server
