#include "base/os/token_record.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/os/identity.h"
#include "base/status.h"

namespace orrery {
namespace {

// An address means something only within one host and network namespace, and both may share a home.
absl::StatusOr<Path> RecordFolder() {
  Path state = Environment("XDG_STATE_HOME");
  if (!state.is_absolute()) state = Path(Environment("HOME")) / ".local/state";
  if (!state.is_absolute()) return absl::FailedPreconditionError("HOME is not set");
  struct stat network{};
  if (stat("/proc/self/ns/net", &network) != 0) return SystemError("examine", "/proc/self/ns/net");
  return state / "orrery/servers" / absl::StrCat(HostName(), "-", network.st_ino);
}

}  // namespace

absl::StatusOr<std::unique_ptr<TokenRecord>> TokenRecord::Publish(const HostPort& address, const std::string& token) {
  ASSIGN_OR_RETURN(const Path folder, RecordFolder());
  RETURN_IF_ERROR(MakePrivateFolder(folder));
  const Path path = folder / address.ToString();
  const Path draft = path.native() + ".new";
  ASSIGN_OR_RETURN(UniqueFd file, OpenFile(draft, O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR));
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0) return SystemError("lock", draft.native());
  RETURN_IF_ERROR(WriteAll(file.get(), token, draft.native()));
  if (rename(draft.c_str(), path.c_str()) != 0) return SystemError("write", path.native());
  return std::unique_ptr<TokenRecord>(new TokenRecord(path, std::move(file)));
}

std::optional<std::string> TokenRecord::Find(const HostPort& address) {
  const absl::StatusOr<Path> folder = RecordFolder();
  if (!folder.ok()) return std::nullopt;
  const absl::StatusOr<UniqueFd> file = OpenFile(*folder / address.ToString(), O_RDONLY);
  const bool held = file.ok() && flock(file->get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (!held) return std::nullopt;
  absl::StatusOr<std::string> token = ReadToEnd(file->get(), "a token");
  return token.ok() ? std::optional(*std::move(token)) : std::nullopt;
}

}  // namespace orrery
