#include "storage/inventory.h"

#include <algorithm>

#include "base/status.h"
#include "orrery/gnn/v1/records.pb.h"
#include "orrery/store/v1/records.pb.h"
#include "storage/durable_file.h"
#include "storage/row_table.h"

namespace orrery::storage {
namespace {

absl::Status CheckSize(std::string_view key, const Path& path, const absl::StatusOr<uint64_t>& found, uint64_t stored) {
  if (!found.ok()) return AsDataLoss(At(absl::StrCat("the record ", key), found.status()));
  if (*found == stored) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("the record ", key, ": ", path.native(), " holds ", *found, " bytes, but was stored with ", stored));
}

}  // namespace

absl::StatusOr<std::vector<Path>> TakeInventory(const Database& database, const Path& root) {
  using gnn::v1::CatalogRecord;
  using store::v1::ContentRecord;
  std::vector<Path> files;
  for (const char* table : {"blob/", "result/", "artifact/"}) {
    RETURN_IF_ERROR(database.ForEach<ContentRecord>(table, [&](std::string_view key, const ContentRecord& record) {
      if (!record.has_file()) return absl::OkStatus();
      const Path path = root / files.emplace_back(record.file());
      return CheckSize(key, path, SizeOfFile(path), record.size_bytes());
    }));
  }
  const auto add_folder = [&](std::string_view key, const CatalogRecord& record) -> absl::Status {
    if (record.job_id().empty()) return absl::OkStatus();
    const bool is_graph = record.outcome().has_import_graph();
    const Path folder = Path(is_graph ? "graphs" : "embeddings") / record.job_id();
    ASSIGN_OR_RETURN(const std::vector<Path> names, ListTree(root / folder));
    for (const Path& name : names) files.push_back(folder / name);
    // The stored size includes RocksDB's log of messages, which people delete. RocksDB then checks its own files.
    if (!is_graph && std::ranges::count(names, Path("rows/LOG")) == 0) {
      return AsDataLoss(At(absl::StrCat("the record ", key), RowTable::Open(root / folder / "rows").status()));
    }
    return CheckSize(
        key, root / folder, SizeOfTree(root / folder),
        is_graph ? record.outcome().import_graph().graph().size_bytes() : record.outcome().infer().set().size_bytes());
  };
  for (const char* table : {"graph/", "embeddings/"}) {
    const auto add_versions = [&](std::string_view key, const CatalogRecord& record) {
      RETURN_IF_ERROR(add_folder(key, record));
      return add_folder(key, record.previous());
    };
    RETURN_IF_ERROR(database.ForEach<CatalogRecord>(table, add_versions));
  }
  return files;
}

}  // namespace orrery::storage
