#include "storage/database.h"

#include <utility>

#include "base/status.h"
#include "rocksdb/db.h"
#include "rocksdb/utilities/checkpoint.h"
#include "storage/rocks_status.h"

namespace orrery::storage {

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const Path& folder, Mode mode) {
  // A private server opens the database while its user waits: keep the log to replay short, and start few threads.
  rocksdb::Options options;
  options.create_if_missing = mode == Mode::kCreateIfMissing;
  // A crash can cut the log short. At any other damage, RocksDB's default would drop all later records.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  options.write_buffer_size = 8 << 20;
  options.max_file_opening_threads = 1;
  options.max_open_files = 256;
  options.allow_fallocate = false;
  options.info_log_level = rocksdb::WARN_LEVEL;
  options.keep_log_file_num = 2;
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  std::unique_ptr<rocksdb::DB> db;
  RETURN_IF_ERROR(ToStatus(mode == Mode::kReadOnly ? rocksdb::DB::OpenForReadOnly(options, folder.native(), &db)
                                                   : rocksdb::DB::Open(options, folder.native(), &db)));
  return std::unique_ptr<Database>(new Database(std::move(db)));
}

Database::Database(std::unique_ptr<rocksdb::DB> db) : db_(std::move(db)) {}
Database::~Database() = default;

absl::StatusOr<std::optional<std::string>> Database::Get(std::string_view key) const {
  std::string value;
  const rocksdb::Status status = db_->Get({}, key, &value);
  if (status.IsNotFound()) return std::nullopt;
  RETURN_IF_ERROR(ToStatus(status));
  return value;
}

absl::Status Database::Write(const std::vector<Change>& changes) {
  rocksdb::WriteBatch batch;
  for (const auto& [key, value] : changes) {
    RETURN_IF_ERROR(ToStatus(value ? batch.Put(key, *value) : batch.Delete(key)));
  }
  return ToStatus(db_->Write({}, &batch));
}

absl::Status Database::Sync() { return ToStatus(db_->SyncWAL()); }

absl::Status Database::Compact() { return ToStatus(db_->CompactRange({}, nullptr, nullptr)); }

absl::Status Database::Checkpoint(const Path& folder) {
  rocksdb::Checkpoint* made = nullptr;
  RETURN_IF_ERROR(ToStatus(rocksdb::Checkpoint::Create(db_.get(), &made)));
  return ToStatus(std::unique_ptr<rocksdb::Checkpoint>(made)->CreateCheckpoint(folder.native()));
}

absl::Status Database::Scan(std::string_view prefix, const Visitor& visit) const {
  const std::unique_ptr<rocksdb::Iterator> at(db_->NewIterator({}));
  for (at->Seek(prefix); at->Valid() && at->key().starts_with(prefix); at->Next()) {
    if (!visit(at->key().ToStringView(), at->value().ToStringView())) break;
  }
  return ToStatus(at->status());
}

absl::Status Database::ScanBackwards(std::string_view prefix, std::string_view last, const Visitor& visit) const {
  const std::unique_ptr<rocksdb::Iterator> at(db_->NewIterator({}));
  for (at->SeekForPrev(last); at->Valid() && at->key().starts_with(prefix); at->Prev()) {
    if (!visit(at->key().ToStringView(), at->value().ToStringView())) break;
  }
  return ToStatus(at->status());
}

}  // namespace orrery::storage
