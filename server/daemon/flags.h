// The options of orreryd.
#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/command_line/command_line.h"
#include "base/os/process.h"
#include "server/daemon/serve.h"

namespace orrery::server {

struct Flags {
  std::string data_dir;
  std::optional<HostPort> listen;
  std::optional<HostPort> metrics_listen;
  std::string token_file;
  TlsFiles tls;
  bool insecure = false;
  bool allow_slurm = false;
  std::vector<Path> allowed_roots;
  int workers = std::max(2, AvailableCores());
  std::optional<Bytes> memory;
  std::optional<Bytes> job_memory;
  std::optional<std::chrono::nanoseconds> job_time;
  std::optional<uint32_t> queued_jobs;
  std::optional<Bytes> upload;
  std::optional<Bytes> request;
  std::optional<std::chrono::nanoseconds> retention;
  bool is_private = false;
  int ready_fd = -1;
  std::string backup;
  std::string job_folder;
  int progress_fd = -1;
};

void DeclareFlags(Command& command, Flags& flags);

// Checks the flags against each other, fills in the defaults and reads the credentials.
absl::StatusOr<ServeOptions> ResolveFlags(const Flags& flags);

}  // namespace orrery::server
