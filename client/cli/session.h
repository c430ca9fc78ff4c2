// What all commands share: the global options, the connection, and the life of a job as its user sees it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/command_line/command_line.h"
#include "client/client.h"

namespace google::protobuf {
class Message;
}

namespace orrery::cli {

// Writes a finished job's files on the user's side, and may amend the result. Returns lines for the end of the summary.
using Delivery = std::function<absl::StatusOr<std::string>(const v1::Job& job, v1::JobResult& result)>;

class Session {
 public:
  // Ctrl-C reaches its jobs only after HandleInterrupts().
  Session(int argc, const char* const* argv);

  void DeclareGlobalOptions(Command& program);

  // Submits a job, shows its progress, cancels it on Ctrl-C, delivers its files and prints its result.
  // With --detach it prints the id instead, and says that `orrery jobs result ID <fetch_options>` does the rest.
  absl::Status RunJob(v1::JobRequest request, const Delivery& deliver = nullptr, const std::string& fetch_options = "");

  // The same for a job that exists, except that Ctrl-C leaves it running.
  absl::Status FollowJob(const std::string& id, const Delivery& deliver = nullptr);

  // Connects at the first call. `start_server` is whether to start a private server if none runs.
  absl::StatusOr<client::Client*> Connect(bool start_server = true);

  // Prints `message` under --json, and else `text`.
  absl::Status Show(const google::protobuf::Message& message, const std::string& text) const;

  // Lets a private server read a request's files of `least_bytes` or more where they are, instead of a copy.
  void LeaveFilesInPlace(google::protobuf::Message& request, uint64_t least_bytes = 0);

  // Refuses --detach, for a command that starts no job.
  absl::Status RefuseDetach() const;

  // Takes --json or --detach from a command that is quoted inside another; false for any other word.
  bool TakeFlag(std::string_view word) {
    json_ |= word == "--json";
    detach_ |= word == "--detach";
    return word == "--json" || word == "--detach";
  }

  bool prints_json() const { return json_; }
  bool uses_private_server() const { return options_.server.empty(); }
  const std::string& data_dir() const { return options_.data_dir; }  // Empty for the default.

  // The command line, quoted for a shell.
  const std::string& command_line() const { return command_line_; }

 private:
  absl::StatusOr<v1::Job> Wait(const std::string& id, const std::stop_token& stop);
  absl::Status Present(const v1::Job& job, const Delivery& deliver);

  // "orrery jobs `verb` `id`", with the options that reach the same server.
  std::string JobsCommand(const std::string& verb, const std::string& id) const;

  const Command* program_ = nullptr;
  std::string command_line_;
  client::ClientOptions options_;
  std::string server_options_;
  bool json_ = false;
  bool detach_ = false;
  std::optional<uint64_t> in_place_from_;
  std::unique_ptr<client::Client> client_;
};

}  // namespace orrery::cli
