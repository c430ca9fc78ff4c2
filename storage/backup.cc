#include "storage/backup.h"

#include <fcntl.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/os/data_dir.h"
#include "base/os/sha256.h"
#include "base/status.h"
#include "base/wire/messages.h"
#include "storage/inventory.h"
#include "storage/store.h"

namespace orrery::storage {
namespace {

absl::Status CopyChecked(const Path& from, const Path& to, std::string_view sha256) {
  ASSIGN_OR_RETURN(const SharedBytes bytes, SharedBytes::Read(from));
  const Path draft = to.native() + ".part";
  ASSIGN_OR_RETURN(const UniqueFd file, CreateFile(draft));
  Sha256 hash;
  for (size_t offset = 0; offset < bytes.view().size(); offset += kPieceBytes) {
    const std::string_view piece = bytes.view().substr(offset, kPieceBytes);
    hash.Add(piece);
    RETURN_IF_ERROR(WriteAll(file.get(), piece, draft.native()));
    bytes.Release(offset);
  }
  if (hash.Finish() != sha256) return BadInput(from.native(), " has changed since the backup was made");
  return CommitFile(file.get(), draft, to);
}

absl::Status CopyListed(const Path& backup, const Path& target) {
  const Path list = backup / kBackupChecksums;
  ASSIGN_OR_RETURN(const SharedBytes bytes, SharedBytes::Read(list));
  ASSIGN_OR_RETURN(const std::vector<Checksum> checksums, ParseChecksums(list.native(), bytes.view()));
  for (const auto& [sha256, name] : checksums) RETURN_IF_ERROR(CopyChecked(backup / name, target / name, sha256));
  // A snapshot ends with this file, so a list that was cut short lacks it.
  return IsFile(target / kFormatFile) ? absl::OkStatus() : BadInput(list.native(), " is cut short");
}

// The checksums vouch only for the files that they list.
absl::Status CheckRecords(const Path& store) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Database> database, Database::Open(store / "db", Database::Mode::kReadOnly));
  return TakeInventory(*database, store).status();
}

}  // namespace

absl::StatusOr<std::vector<Checksum>> ParseChecksums(std::string_view file, std::string_view bytes) {
  std::vector<Checksum> checksums;
  int number = 0;
  for (std::string_view line : absl::StrSplit(bytes, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.starts_with('#')) continue;
    const size_t gap = std::min(line.find_first_of(" \t"), line.size());
    const std::string sha256 = absl::AsciiStrToLower(line.substr(0, gap));
    // `sha256sum --binary` marks names with a star, and `find` with "./".
    const std::string_view name =
        absl::StripPrefix(absl::StripPrefix(absl::StripLeadingAsciiWhitespace(line.substr(gap)), "*"), "./");
    if (!Sha256::IsDigest(sha256) || !StaysBelow(name)) {
      return BadInput(file, ":", number, ": expected a SHA-256, spaces and a path within the backup");
    }
    checksums.push_back({sha256, std::string(name)});
  }
  return checksums;
}

absl::Status Restore(const Path& backup, const Path& target) {
  if (!IsFile(backup / kBackupChecksums)) {
    return BadInput(backup.native(), " has no ", kBackupChecksums,
                    ", so it is no backup, or one that was not finished");
  }
  RETURN_IF_ERROR(CheckFormat(backup));
  const Path draft = target.native() + ".restoring";
  RemoveTree(draft);
  const absl::Cleanup remove_draft = [&] { RemoveTree(draft); };
  RETURN_IF_ERROR(MakePrivateFolder(draft));
  RETURN_IF_ERROR(CopyListed(backup, draft));
  RETURN_IF_ERROR(AsBadInput(At(backup.native() + " is not whole", CheckRecords(draft))));
  RETURN_IF_ERROR(Store::Open(draft).status());
  ASSIGN_OR_RETURN(const UniqueFd folder, OpenFile(draft, O_RDONLY | O_DIRECTORY));
  return CommitFile(folder.get(), draft, target);
}

}  // namespace orrery::storage
