#include "storage/store.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "storage/durable_file.h"
#include "storage/inventory.h"

namespace orrery::storage {
namespace {

constexpr std::string_view kFormatLabel = "orrery store ";

constexpr const char* kFormatDraft = "FORMAT.new";

// FORMAT appears last, so a store that has it has had a database. Its draft marks a creation that was cut short.
absl::Status CreateStore(const Path& folder) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
  using Names = std::vector<std::string>;
  if (!names.empty() && names != Names{kFormatDraft} && names != Names{kFormatDraft, "db"}) {
    return absl::FailedPreconditionError(
        absl::StrCat(folder.native(), " holds files but no FORMAT, so it is not a store; it was left as it is"));
  }
  const Path draft = folder / kFormatDraft;
  ASSIGN_OR_RETURN(const UniqueFd file, CreateFile(draft));
  RETURN_IF_ERROR(WriteAll(file.get(), absl::StrCat(kFormatLabel, kFormatVersion, "\n"), draft.native()));
  RETURN_IF_ERROR(Database::Open(folder / "db", Database::Mode::kCreateIfMissing).status());
  return CommitFile(file.get(), draft, folder / kFormatFile);
}

// RocksDB would leave a folder and a log behind before it refuses.
absl::Status CheckHasDatabase(const Path& folder) {
  ASSIGN_OR_RETURN(const bool present, IsPresent(folder / "db/CURRENT"));
  if (present) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("the database of ", folder.native(), " is missing: there is no db/CURRENT. ",
                                          "Nothing was changed. Put db back, or move the whole store away and then "
                                          "restore a backup or start afresh"));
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
  ASSIGN_OR_RETURN(const bool exists, IsPresent(folder / kFormatFile));
  RETURN_IF_ERROR(exists ? CheckFormat(folder) : CreateStore(folder));
  RETURN_IF_ERROR(CheckHasDatabase(folder));
  RETURN_IF_ERROR(MakePrivateFolder(folder));
  ASSIGN_OR_RETURN(std::unique_ptr<Database> database, Database::Open(folder / "db", Database::Mode::kExisting));
  std::unique_ptr<Store> store(new Store(std::move(database), folder));
  // Jobs from before the clock was kept have their calendar times, none of which is known to have passed since.
  ASSIGN_OR_RETURN(const std::vector<JobRecord> newest, store->jobs_.List("", 1));
  int64_t origin_s = std::time(nullptr);
  for (const JobRecord& last : newest) {
    origin_s = std::max(last.job().create_time().seconds(), last.job().end_time().seconds());
  }
  RETURN_IF_ERROR(store->clock_.Start(origin_s));
  RemoveTree(store->content_.scratch_folder());
  RETURN_IF_ERROR(store->SetAsideUnknownFolders());
  RETURN_IF_ERROR(store->jobs_.RemoveOrphanedFiles());
  RETURN_IF_ERROR(store->gnn_.RemoveOrphanedFiles());
  return store;
}

Store::~Store() { clock_.Save().IgnoreError(); }

// A folder of a job that this database never had is no leftover of a crash. The database is older than the files, as
// after a repair, and they may be all that is left.
absl::Status Store::SetAsideUnknownFolders() {
  ASSIGN_OR_RETURN(const uint64_t last_id, jobs_.LastId());
  for (const char* part : {"outputs", "graphs", "embeddings"}) {
    ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(content_.root() / part));
    for (const std::string& name : names) {
      if (uint64_t id = 0; absl::SimpleAtoi(name, &id) && id <= last_id) continue;
      RETURN_IF_ERROR(content_.SetAside(content_.root() / part / name));
      ++set_aside_;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Path>> Store::Snapshot(const Path& folder) {
  RETURN_IF_ERROR(MakeFolders(folder));
  // A file is in place before a record names it, so with removals held, all that the checkpoint names is there.
  const std::unique_lock held = content_.HoldFiles();
  RETURN_IF_ERROR(database_->Checkpoint(folder / "db"));
  ASSIGN_OR_RETURN(std::vector<Path> all, ListTree(folder));
  ASSIGN_OR_RETURN(const std::unique_ptr<Database> checkpoint,
                   Database::Open(folder / "db", Database::Mode::kReadOnly));
  ASSIGN_OR_RETURN(std::vector<Path> files, TakeInventory(*checkpoint, content_.root()));
  files.emplace_back(kFormatFile);
  for (const Path& file : files) RETURN_IF_ERROR(LinkFile(content_.root() / file, folder / file));
  all.insert(all.end(), files.begin(), files.end());
  return all;
}

absl::StatusOr<uint64_t> Store::SizeOfJobs() const {
  uint64_t total = 0;
  for (const char* part : {"db", "blobs", "outputs"}) {
    ASSIGN_OR_RETURN(const uint64_t size, SizeOfTree(content_.root() / part));
    total += size;
  }
  return total;
}

Store::Store(std::unique_ptr<Database> database, const Path& folder)
    : database_(std::move(database)),
      clock_(*database_),
      content_(*database_, clock_, folder),
      gnn_(*database_, content_),
      blobs_(*database_, content_),
      jobs_(*database_, content_),
      calibrations_(*database_) {}

}  // namespace orrery::storage
