#include "server/daemon/daemon.h"

#include <unistd.h>

#include <cstdio>
#include <iostream>

#include "base/status.h"
#include "server/daemon/data_dir_lock.h"
#include "server/daemon/flags.h"
#include "server/execution/job_folder.h"
#include "server/execution/spare_child.h"
#include "storage/backup.h"

namespace orrery::server {
namespace {

absl::Status RestoreStore(const Flags& flags) {
  ASSIGN_OR_RETURN(const DataDir dir, DataDir::Find(flags.data_dir));
  ASSIGN_OR_RETURN(const std::vector<std::string> stored, ListFolder(dir.store()));
  if (!stored.empty()) {
    return BadInput(dir.root().native(), " has a store already. Choose another --data-dir, or stop its server and ",
                    "move ", dir.store().native(), " away");
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<DataDirLock> lock, DataDirLock::Acquire(dir, "which restores a backup"));
  return storage::Restore(flags.backup, dir.store());
}

// Tells the process that started this one, once, whether the server is up.
void Report(int& ready_fd, std::string_view news) {
  if (const UniqueFd fd(std::exchange(ready_fd, -1)); fd.valid()) WriteAll(fd.get(), news, "--ready-fd").IgnoreError();
}

}  // namespace

void DaemonMain(int argc, char** argv, const JobKinds& kinds) {
  Flags flags;
  Command command("orreryd",
                  "The Orrery server. The `orrery` command starts a private one by itself; run this to share one.",
                  "orreryd --listen 127.0.0.1:7411 --metrics-listen 127.0.0.1:7412 --data-dir /var/lib/orrery");
  DeclareFlags(command, flags);
  command.Action([&] {
    if (flags.job_folder == kFolderOnStdin) {
      std::getline(std::cin, flags.job_folder, '\0');
      if (std::cin.fail()) return absl::OkStatus();
    }
    if (!flags.job_folder.empty()) return RunJobFolder(kinds, flags.job_folder, flags.allowed_roots, flags.progress_fd);
    if (!flags.backup.empty()) return RestoreStore(flags);
    ASSIGN_OR_RETURN(const ServeOptions options, ResolveFlags(flags));
    return Serve(options, kinds, [&] { Report(flags.ready_fd, kServerIsReady); });
  });
  const absl::Status status = command.Run(argc, argv);
  if (!status.ok()) {
    std::fputs(absl::StrCat("error: ", status.message(), "\n").c_str(), stderr);
    Report(flags.ready_fd, status.message());
  }
  // All state is on disk. The libraries' static destructors would only race with their own threads.
  std::fflush(nullptr);
  _exit(ExitStatus(status));
}

}  // namespace orrery::server
