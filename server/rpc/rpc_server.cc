#include "server/rpc/rpc_server.h"

#include <atomic>
#include <utility>

#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/passive_listener.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "grpcpp/support/server_interceptor.h"
#include "server/rpc/calls.h"
#include "server/rpc/services.h"

namespace orrery::server {
namespace {

// A call has a thread for as long as it lasts, and WatchJob lasts as long as its job.
constexpr int kMaxCallThreads = 4096;
constexpr int kMaxCallsOnAConnection = 1024;
constexpr int kMaxReflectionCalls = 64;
constexpr Bytes kBuffersOfSmallCalls = 128 * kMiB;

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const Access& access) {
  if (!access.encrypts()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls(access.needs_certificate()
                                            ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                                            : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  tls.pem_root_certs = access.tls().authorities;
  tls.pem_key_cert_pairs.push_back({access.tls().key, access.tls().certificate});
  return grpc::SslServerCredentials(tls);
}

// Reflection needs no token, and holds a thread until its caller hangs up. Strangers must not get them all.
class ReflectionLimit final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  grpc::experimental::Interceptor* CreateServerInterceptor(grpc::experimental::ServerRpcInfo* call) override {
    if (!std::string_view(call->method()).starts_with("/grpc.reflection.")) return nullptr;
    return new OpenCall(open_, *call->server_context());
  }

 private:
  class OpenCall final : public grpc::experimental::Interceptor {
   public:
    OpenCall(std::shared_ptr<std::atomic<int>> open, grpc::ServerContextBase& context)
        : open_(std::move(open)), context_(context), refused_(++*open_ > kMaxReflectionCalls) {}
    ~OpenCall() override { --*open_; }

    void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
      if (std::exchange(refused_, false)) context_.TryCancel();
      batch->Proceed();
    }

   private:
    const std::shared_ptr<std::atomic<int>> open_;
    grpc::ServerContextBase& context_;
    bool refused_;
  };

  const std::shared_ptr<std::atomic<int>> open_ = std::make_shared<std::atomic<int>>(0);
};

class GrpcServer final : public RpcServer {
 public:
  GrpcServer(Backend backend, Listener* listener) : calls_(std::move(backend), listener), listener_(listener) {}

  ~GrpcServer() override {
    if (listener_ != nullptr) listener_->Stop();
    if (!server_) return;
    server_->GetHealthCheckService()->Shutdown();
    // Shutdown() waits out its deadline for clients that merely stay connected, so give one only to real calls.
    const bool busy = calls_.quiet_for() == std::chrono::steady_clock::duration::zero();
    server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(busy ? 1000 : 100));
  }

  // `unix_socket` is used if there is no listener.
  absl::Status Listen(const std::string& unix_socket) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    if (listener_ != nullptr) {
      builder.experimental().AddPassiveListener(CredentialsFor(calls_.backend.access), passive_);
    } else {
      builder.AddListeningPort("unix:" + unix_socket, grpc::InsecureServerCredentials());
    }
    SetBounds(builder);
    for (const auto make :
         {MakeJobService, MakeFileService, MakeCalibrationService, MakeServerService, MakeGnnService}) {
      builder.RegisterService(services_.emplace_back(make(calls_)).get());
    }
    server_ = builder.BuildAndStart();
    if (!server_) return absl::FailedPreconditionError("cannot start serving gRPC; the log has the cause");
    for (const char* name : {"Job", "File", "Calibration", "Server", "Gnn"}) {
      server_->GetHealthCheckService()->SetServingStatus(absl::StrCat("orrery.v1.", name, "Service"), true);
    }
    if (listener_ != nullptr) {
      listener_->Start([this](int socket, const SocketAddress&) { passive_->AcceptConnectedFd(socket).IgnoreError(); });
    }
    return absl::OkStatus();
  }

  void SetHasRoom(bool has_room) override {
    if (std::exchange(has_room_, has_room) == has_room) return;
    for (const char* name : {"", "orrery.v1.JobService", "orrery.v1.FileService"})
      server_->GetHealthCheckService()->SetServingStatus(name, has_room);
  }

  std::chrono::steady_clock::duration quiet_for() const override { return calls_.quiet_for(); }

 private:
  void SetBounds(grpc::ServerBuilder& builder) const {
    const Bytes request = calls_.backend.limits.request;
    builder.SetMaxReceiveMessageSize(static_cast<int>(request));
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsOnAConnection);
    builder.SetResourceQuota(grpc::ResourceQuota()
                                 .Resize((ReadSlots::kSlots + 1) * request + kBuffersOfSmallCalls)
                                 .SetMaxThreads(kMaxCallThreads));
    std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> interceptors;
    interceptors.push_back(std::make_unique<ReflectionLimit>());
    builder.experimental().SetInterceptorCreators(std::move(interceptors));
  }

  Calls calls_;
  Listener* const listener_;
  bool has_room_ = true;
  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<grpc::experimental::PassiveListener> passive_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(Listener& listener, Backend backend) {
  auto server = std::make_unique<GrpcServer>(std::move(backend), &listener);
  RETURN_IF_ERROR(server->Listen(""));
  return server;
}

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::StartOnUnixSocket(const std::string& path, Backend backend) {
  auto server = std::make_unique<GrpcServer>(std::move(backend), nullptr);
  RETURN_IF_ERROR(server->Listen(path));
  return server;
}

}  // namespace orrery::server
