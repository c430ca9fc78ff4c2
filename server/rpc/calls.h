// What every call goes through. A call is admitted before its request is read, which is why the handlers are gRPC's
// streamed kind.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <shared_mutex>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "base/wire/messages.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/sync_stream.h"
#include "server/queue/retention.h"
#include "server/rpc/backend.h"
#include "server/rpc/listener.h"
#include "server/rpc/read_slots.h"

namespace orrery::server {

using grpc::ServerContext;

template <typename Request, typename Response>
using Unary = grpc::ServerUnaryStreamer<Request, Response>;

template <typename Request, typename Response>
using Streaming = grpc::ServerSplitStreamer<Request, Response>;

// Thread-safe.
class Calls {
 public:
  enum class Size { kSmall, kMayBeLarge };

  // `listener` is null on a Unix socket.
  Calls(Backend parts, Listener* listener) : backend(std::move(parts)), listener_(listener) {}

  grpc::Status Serve(const ServerContext& context, const char* method, absl::FunctionRef<absl::Status()> handle);

  // Calls `handle(request, response)`.
  template <typename Request, typename Response, typename Handle>
  grpc::Status Serve(const ServerContext& context, const char* method, Unary<Request, Response>& stream, Handle handle,
                     Size size = Size::kSmall) {
    return Serve(context, method, [&] {
      return Receive(stream, size, [&](Request& request) {
        Response response;
        RETURN_IF_ERROR(handle(request, response));
        stream.WriteLast(response, {});
        return absl::OkStatus();
      });
    });
  }

  // Reads the request of an admitted call, and calls `use(request)`.
  template <typename Request, typename Response, typename Use>
  absl::Status Receive(Unary<Request, Response>& stream, Size size, Use use) {
    std::optional<ReadSlots::Slot> slot;
    if (size == Size::kMayBeLarge) slot.emplace(read_slots_);
    Request request;
    if (!stream.Read(&request)) return Unreadable<Request>();
    if (slot && request.ByteSizeLong() > kPieceBytes) {
      slot->Keep();
    } else {
      slot.reset();
    }
    return use(request);
  }

  // Calls `handle(request)`, which writes the responses.
  template <typename Request, typename Response, typename Handle>
  grpc::Status Serve(const ServerContext& context, const char* method, Streaming<Request, Response>& stream,
                     Handle handle) {
    return Serve(context, method, [&] {
      Request request;
      return stream.Read(&request) ? handle(request) : Unreadable<Request>();
    });
  }

  // The job of this id, unless `create_time` is set and says that the caller means another.
  absl::StatusOr<v1::Job> FindJob(const std::string& id, const google::protobuf::Timestamp& create_time) const;
  absl::Status RequireSuccess(const std::string& id, const google::protobuf::Timestamp& create_time) const;

  // Deletes the uploads that no job names and, if `jobs_too`, the ended jobs, as far as they are `age_s` old.
  absl::StatusOr<Collected> CollectOlderThan(uint64_t age_s, bool jobs_too);

  // The time since the last admitted call ended; zero during one.
  std::chrono::steady_clock::duration quiet_for() const;

  const Backend backend;
  std::shared_mutex submitting;  // Shared from when a submission claims its uploads until its job names them.

 private:
  template <typename Request>
  static absl::Status Unreadable() {
    return BadInput("the call carries no valid ", Request::descriptor()->name());
  }

  Listener* const listener_;
  ReadSlots read_slots_;
  std::atomic<int> in_flight_ = 0;
  std::atomic<std::chrono::steady_clock::time_point> last_end_ = std::chrono::steady_clock::now();
};

// Sends at least one piece. `label` completes each, given where its data starts.
template <typename Request, typename Piece>
absl::Status SendPieces(const SharedBytes& bytes, Piece& piece, Streaming<Request, Piece>& stream,
                        absl::FunctionRef<void(size_t offset)> label) {
  for (size_t offset = 0; offset == 0 || offset < bytes.view().size(); offset += kPieceBytes) {
    piece.set_data(bytes.view().substr(offset, kPieceBytes));
    label(offset);
    if (!stream.Write(piece)) return absl::CancelledError();
    bytes.Release(offset);
  }
  return absl::OkStatus();
}

}  // namespace orrery::server
