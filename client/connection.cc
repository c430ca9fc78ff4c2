#include "client/connection.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/os/identity.h"
#include "base/os/token_record.h"
#include "base/status.h"
#include "client/private_server.h"
#include "grpcpp/client_context.h"
#include "grpcpp/create_channel.h"

namespace orrery::client {
namespace {

// Enough to outlast a server that is just exiting, and a job that kills it; both take one or two.
constexpr int kMostReconnects = 8;

absl::StatusOr<HostPort> AddressOf(std::string_view server) {
  return HostPort::Parse(absl::StripPrefix(server, "dns:///"));
}

bool StaysOnThisHost(std::string_view server) {
  const absl::StatusOr<HostPort> address = AddressOf(server);
  return server.starts_with("unix:") || (address.ok() && address->IsLoopback());
}

std::optional<HostPort> FindOwnServer(std::string_view server) {
  const absl::StatusOr<HostPort> address = AddressOf(server);
  if (!address.ok()) return std::nullopt;
  for (const SocketAddress& resolved : Resolve(*address).value_or(std::vector<SocketAddress>())) {
    if (HostPort digits = HostPort::Of(resolved.get()); TokenRecord::Find(digits)) return digits;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Connection>> Connection::Make(ClientOptions options) {
  if (options.server_program.empty()) options.server_program = SiblingProgram("orreryd");
  std::unique_ptr<Connection> connection(new Connection(std::move(options)));
  connection->credentials_ = grpc::InsecureChannelCredentials();
  if (connection->options_.server.empty()) {
    ASSIGN_OR_RETURN(connection->dir_, DataDir::Find(connection->options_.data_dir));
  } else {
    RETURN_IF_ERROR(connection->ReadCredentials());
  }
  RETURN_IF_ERROR(connection->Open());
  return connection;
}

absl::Status Connection::ReadCredentials() {
  if (!options_.token_file.empty()) {
    ASSIGN_OR_RETURN(const std::vector<std::string> tokens, ReadTokens(options_.token_file));
    given_token_ = tokens.front();
    if (options_.tls.empty() && !options_.insecure && !StaysOnThisHost(options_.server)) {
      return BadInput("the token would travel to ", options_.server,
                      " in clear. Give --tls-ca, or --insecure if you trust the network");
    }
  }
  if (options_.tls.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const TlsFiles tls, ReadTlsFiles(options_.tls));
  credentials_ = grpc::SslCredentials(
      {.pem_root_certs = tls.authorities, .pem_private_key = tls.key, .pem_cert_chain = tls.certificate});
  return absl::OkStatus();
}

absl::Status Connection::Open() {
  std::string target = options_.server;
  if (dir_) {
    if (options_.start_server) {
      RETURN_IF_ERROR(EnsurePrivateServer(*dir_, options_.server_program));
    } else if (!PrivateServerListens(*dir_)) {
      return absl::UnavailableError(absl::StrCat("no server is running for ", dir_->root().native()));
    }
    ASSIGN_OR_RETURN(socket_, ShortSocketPath::To(dir_->socket()));
    target = "unix:" + socket_.path();
  }
  grpc::ChannelArguments arguments;
  // A web proxy in the environment is meant for the web. And a new channel must not inherit an old one's back-off.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Call() repeats calls to a private server, and nobody inspects a command's channel. Both cost time at the start.
  if (dir_) arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  arguments.SetMaxReceiveMessageSize(-1);
  // Notices a host that vanished during a long watch. A server allows one ping in 5 minutes.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 330'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // A name may have other addresses too, on which somebody else could listen.
  if (!dir_ && given_token_.empty()) own_server_ = FindOwnServer(target);
  if (own_server_) {
    had_own_token_ = true;
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, std::string(absl::StripPrefix(target, "dns:///")));
    target = own_server_->ToString();
  }
  channel_ = grpc::CreateCustomChannel(target, credentials_, arguments);
  return absl::OkStatus();
}

// Looked up for each call, since the server may have gone and left its port to another.
std::string Connection::Token() const {
  return own_server_ ? TokenRecord::Find(*own_server_).value_or("") : given_token_;
}

std::string Connection::Authorize(grpc::ClientContext& context) const {
  std::string token = Token();
  if (!token.empty()) context.AddMetadata(kAuthorizationKey, kBearerScheme + token);
  return token;
}

// A failed handshake looks like any other broken connection.
std::string_view Connection::TlsHint(const absl::Status& status) const {
  if (dir_ || !absl::StrContains(status.message(), "failed to connect") ||
      absl::StrContains(status.message(), "Connection refused")) {
    return "";
  }
  if (options_.tls.empty()) return ". If it serves TLS, give --tls-ca";
  return ". Check --tls-ca, that the server's certificate names this address, and whether it wants a --tls-cert";
}

absl::Status Connection::Call(absl::FunctionRef<absl::Status(grpc::ClientContext&)> attempt,
                              const std::stop_token& stop) {
  for (int reconnects = 0;; ++reconnects) {
    grpc::ClientContext context;
    const std::string token = Authorize(context);
    absl::Status status = attempt(context);
    if (!status.ok() && stop.stop_requested()) {
      if (lost_at_) has_answered_ = false;  // Whoever gives up waiting should not wait in the next call.
      return absl::CancelledError("interrupted");
    }
    if (absl::IsUnauthenticated(status) && given_token_.empty()) {
      // This user's server may have started, or started again, since the token was looked up.
      RETURN_IF_ERROR(Open());
      if (const std::string found = Token(); !found.empty() && found != token) continue;
    }
    // A server that stops withdraws its own token before it frees its port, and may answer in between.
    const bool withdrawn = absl::IsUnauthenticated(status) && token.empty() && had_own_token_;
    if (!IsLoss(status) && !withdrawn) {
      Heard();
      return status;
    }
    if (dir_ ? reconnects == kMostReconnects : !ExpectsReturn()) {
      return absl::UnavailableError(absl::StrCat("cannot reach the server at ",
                                                 dir_ ? dir_->socket().native() : options_.server, ": ",
                                                 status.message(), TlsHint(status)));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5 << std::min(reconnects, kMostReconnects - 1)));
    RETURN_IF_ERROR(Open());
  }
}

void Connection::Heard() {
  has_answered_ = true;
  lost_at_.reset();
}

// Whether to keep trying a named server. One outage counts once, over all calls.
bool Connection::ExpectsReturn() {
  if (!has_answered_) return false;
  const auto now = std::chrono::steady_clock::now();
  if (!lost_at_) {
    lost_at_ = now;
    options_.note(absl::StrCat("lost the server at ", options_.server, "; waiting for it to come back"));
  }
  return now - *lost_at_ < options_.patience;
}

}  // namespace orrery::client
