// The catalogue of graphs and embedding sets. Each is a folder that never changes, and a name points to one of them.
// A set's name also keeps the one that it pointed to before.
#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "storage/content.h"
#include "storage/database.h"

namespace orrery::gnn::v1 {
class CatalogRecord;
}

namespace orrery::storage {

// Thread-safe. A change is safe from a power cut when its call returns. An unknown name is kNotFound.
class GnnStore {
 public:
  using Record = gnn::v1::CatalogRecord;
  enum class Kind { kGraph, kSet };

  GnnStore(Database& database, ContentStore& content) : database_(database), content_(content) {}

  static absl::Status CheckName(Kind kind, std::string_view name);

  // Nothing is replaced or deleted during `use`, which should only open or link the files that it needs.
  absl::Status Use(Kind kind, std::string_view name,
                   absl::FunctionRef<absl::Status(const Record&, const Path& folder)> use) const;

  // The same for the current version if `version` is 0, and else for that one. kFailedPrecondition if it is not kept.
  absl::Status UseSet(std::string_view name, uint32_t version,
                      absl::FunctionRef<absl::Status(const Record&, bool is_current, const Path& folder)> use) const;

  // By name.
  absl::StatusOr<std::vector<Record>> List(Kind kind) const;

  // Moves in `folder`, whose files are flushed, and points the name at it in one step. The record has its job's id
  // and outcome, and gets its version, size and time here.
  absl::Status Publish(Kind kind, std::string_view name, const Path& folder, Record& record);

  // Exchanges a set's two versions, unless the current one is `version`, and returns its record. With a `version`
  // other than 0, that must be one of the two.
  absl::StatusOr<Record> RollBack(std::string_view name, uint32_t version);

  absl::Status Delete(Kind kind, std::string_view name);

  // Removes the folders that a crash in the middle of a change left. Call it before all else.
  absl::Status RemoveOrphanedFiles();

 private:
  absl::StatusOr<Record> Read(Kind kind, std::string_view name) const;
  absl::StatusOr<Record> ReadPresent(Kind kind, std::string_view name) const;
  absl::Status Replace(std::unique_lock<std::mutex> lock, Kind kind, std::string_view name, const Record& old,
                       const Record& record);
  Path FolderOf(Kind kind) const;

  Database& database_;
  ContentStore& content_;
  mutable std::mutex mutex_;
};

}  // namespace orrery::storage
