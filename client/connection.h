// A channel to one server: how it is reached and trusted, and the repetition of calls that lose it.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/os/address.h"
#include "base/os/data_dir.h"
#include "client/client.h"

namespace grpc {
class Channel;
class ChannelCredentials;
class ClientContext;
}  // namespace grpc

namespace orrery::client {

// Not thread-safe.
class Connection {
 public:
  // Reads the credentials, and starts the private server if the options say so.
  static absl::StatusOr<std::unique_ptr<Connection>> Make(ClientOptions options);

  // Replaces the channel with a new one.
  absl::Status Open();

  // Every call may be repeated: reads and uploads by nature, a submission through its request id.
  absl::Status Call(absl::FunctionRef<absl::Status(grpc::ClientContext&)> attempt, const std::stop_token& stop = {});

  // For a call that must not be repeated. Returns the token that it will carry.
  std::string Authorize(grpc::ClientContext& context) const;

  // For a long call that has had an answer.
  void Heard();

  // A server that shuts down cancels the calls in progress.
  static bool IsLoss(const absl::Status& status) { return absl::IsUnavailable(status) || absl::IsCancelled(status); }

  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
  const ClientOptions& options() const { return options_; }
  bool is_private() const { return dir_.has_value(); }

 private:
  explicit Connection(ClientOptions options) : options_(std::move(options)) {}

  absl::Status ReadCredentials();
  std::string Token() const;
  bool ExpectsReturn();
  std::string_view TlsHint(const absl::Status& status) const;

  ClientOptions options_;
  std::optional<DataDir> dir_;  // Set for a private server.
  ShortSocketPath socket_;
  std::shared_ptr<grpc::ChannelCredentials> credentials_;
  std::string given_token_;
  std::optional<HostPort> own_server_;  // In digits, if this user's server made a token for the address.
  std::shared_ptr<grpc::Channel> channel_;
  bool had_own_token_ = false;
  bool has_answered_ = false;
  std::optional<std::chrono::steady_clock::time_point> lost_at_;
};

}  // namespace orrery::client
