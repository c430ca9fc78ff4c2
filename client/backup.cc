#include "client/backup.h"

#include "base/os/data_dir.h"
#include "base/status.h"
#include "base/text.h"
#include "orrery/v1/server.pb.h"

namespace orrery::client {
namespace {

constexpr const char* kBackupDraft = "incoming.part";

}  // namespace

absl::Status BackupWriter::Prepare(const Path& folder) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
  if (!names.empty()) return BadInput(folder.native(), " is not empty; a backup needs a folder of its own");
  return MakePrivateFolder(folder);
}

BackupWriter::~BackupWriter() {
  if (finished_) return;
  // What cannot be removed has no list of checksums, so it is never taken for a backup.
  for (const std::string& name : ListFolder(folder_).value_or(std::vector<std::string>())) RemoveTree(folder_ / name);
}

absl::Status BackupWriter::Add(const v1::BackUpStoreResponse& piece) {
  if (!StaysBelow(piece.name())) {
    return absl::InternalError(absl::StrCat("the server sent a file called ", Quoted(piece.name())));
  }
  const Path path = folder_ / piece.name();
  if (!draft_.valid()) {
    ASSIGN_OR_RETURN(draft_, CreateFile(folder_ / kBackupDraft));
  }
  RETURN_IF_ERROR(WriteAll(draft_.get(), piece.data(), path.native()));
  hash_.Add(piece.data());
  if (piece.more()) return absl::OkStatus();
  absl::StrAppend(&checksums_, std::exchange(hash_, Sha256()).Finish(), "  ", piece.name(), "\n");
  return CommitFile(std::exchange(draft_, UniqueFd()).get(), folder_ / kBackupDraft, path);
}

absl::Status BackupWriter::Finish() {
  v1::BackUpStoreResponse list;
  list.set_name(kBackupChecksums);
  list.set_data(checksums_);
  RETURN_IF_ERROR(Add(list));
  finished_ = true;
  return absl::OkStatus();
}

absl::StatusOr<v1::BackupSummary> DescribeBackup(const Path& folder) {
  v1::BackupSummary summary;
  summary.set_folder(ToValidUtf8(folder.native()));
  ASSIGN_OR_RETURN(const std::vector<Path> files, ListTree(folder));
  for (const Path& file : files) {
    if (file == kBackupChecksums) continue;
    ASSIGN_OR_RETURN(const uint64_t size, SizeOfFile(folder / file));
    summary.set_files(summary.files() + 1);
    summary.set_size_bytes(summary.size_bytes() + size);
  }
  return summary;
}

}  // namespace orrery::client
