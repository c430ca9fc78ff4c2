#include "storage/store.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "storage/durable_file.h"

namespace orrery::storage {
namespace {

constexpr std::string_view kFormatLabel = "orrery store ";

absl::Status WriteFormat(const Path& folder) {
  const Path draft = folder / "FORMAT.new";
  RemoveTree(draft);
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
  if (!names.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat(folder.native(), " holds files but no FORMAT, so it is not a store; it was left as it is"));
  }
  ASSIGN_OR_RETURN(const UniqueFd file, CreateFile(draft));
  RETURN_IF_ERROR(WriteAll(file.get(), absl::StrCat(kFormatLabel, kFormatVersion, "\n"), draft.native()));
  return CommitFile(file.get(), draft, folder / kFormatFile);
}

// Adds the paths of the files below `root`/`part`, starting from `root`.
absl::Status ListFiles(const Path& root, const Path& part, std::vector<Path>& files) {
  ASSIGN_OR_RETURN(const std::vector<Path> below, ListTree(root / part));
  for (const Path& file : below) files.push_back(part / file);
  return absl::OkStatus();
}

}  // namespace

// The version has a file of its own because merely opening a RocksDB database changes it.
absl::Status CheckFormat(const Path& folder) {
  const Path path = folder / kFormatFile;
  ASSIGN_OR_RETURN(const SharedBytes content, SharedBytes::Read(path));
  std::string_view text = content.view();
  int version = 0;
  if (!absl::ConsumePrefix(&text, kFormatLabel) || !absl::SimpleAtoi(text, &version) || version < 1) {
    return absl::DataLossError(absl::StrCat(path.native(), " does not name a store format"));
  }
  if (version > kFormatVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat(folder.native(), " has format ", version, ", from a newer Orrery; this one reads up to format ",
                     kFormatVersion, ". The store was left as it is: upgrade, or choose another --data-dir"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const Path& folder) {
  RETURN_IF_ERROR(IsFile(folder / kFormatFile) ? CheckFormat(folder) : WriteFormat(folder));
  ASSIGN_OR_RETURN(std::unique_ptr<Database> database, Database::Open(folder / "db"));
  std::unique_ptr<Store> store(new Store(std::move(database), folder));
  RemoveTree(store->content_.scratch_folder());
  RETURN_IF_ERROR(store->jobs_.RemoveOrphanedFiles());
  RETURN_IF_ERROR(store->gnn_.RemoveOrphanedFiles());
  return store;
}

absl::StatusOr<std::vector<Path>> Store::Snapshot(const Path& folder) {
  RETURN_IF_ERROR(MakeFolders(folder));
  // A file is in place before a record names it, so with removals held, all that the checkpoint names is found.
  // What is found beyond that is an orphan like those of a crash.
  const std::unique_lock held = content_.HoldFiles();
  RETURN_IF_ERROR(database_->Checkpoint(folder / "db"));
  std::vector<Path> files;
  for (const char* part : {"blobs", "outputs", "graphs", "embeddings"}) {
    RETURN_IF_ERROR(ListFiles(content_.root(), part, files));
  }
  files.emplace_back(kFormatFile);
  for (const Path& file : files) RETURN_IF_ERROR(LinkFile(content_.root() / file, folder / file));
  std::vector<Path> all;
  RETURN_IF_ERROR(ListFiles(folder, "db", all));
  all.insert(all.end(), files.begin(), files.end());
  return all;
}

Store::Store(std::unique_ptr<Database> database, const Path& folder)
    : database_(std::move(database)),
      content_(*database_, folder),
      gnn_(*database_, content_),
      blobs_(*database_, content_),
      jobs_(*database_, content_),
      calibrations_(*database_) {}

}  // namespace orrery::storage
