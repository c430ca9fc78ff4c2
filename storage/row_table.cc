#include "storage/row_table.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "base/status.h"
#include "rocksdb/db.h"
#include "rocksdb/file_system.h"
#include "rocksdb/sst_file_writer.h"
#include "rocksdb/table.h"
#include "storage/rocks_status.h"

namespace orrery::storage {
namespace {

// Bounds what a large look-up pins at once.
constexpr size_t kRowsPerRead = 256;

// Big-endian, so that bytes sort as numbers do.
struct RowKey {
  explicit RowKey(uint32_t number) {
    for (int i = 3; i >= 0; --i, number >>= 8) bytes[i] = static_cast<char>(number);
  }

  static uint32_t NumberOf(std::string_view key) {
    uint32_t number = 0;
    for (const char byte : key) number = number << 8 | static_cast<uint8_t>(byte);
    return number;
  }

  rocksdb::Slice slice() const { return {bytes.data(), bytes.size()}; }

  std::array<char, 4> bytes;
};

rocksdb::Options TableOptions(std::optional<size_t> block_bytes = std::nullopt) {
  rocksdb::BlockBasedTableOptions table;
  if (block_bytes) table.block_size = *block_bytes;
  // The page cache holds the hot blocks, and unlike a cache of ours it gives way to a worker's memory.
  table.no_block_cache = true;
  table.index_block_restart_interval = 8;
  rocksdb::Options options;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  options.compression = rocksdb::kNoCompression;  // Floats hardly compress.
  options.max_open_files = -1;                    // An open file outlives its name.
  options.max_file_opening_threads = 1;
  options.allow_fallocate = false;
  options.info_log_level = rocksdb::WARN_LEVEL;
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  return options;
}

class SinkFile final : public rocksdb::FSWritableFile {
 public:
  using IOStatus = rocksdb::IOStatus;
  using IOOptions = rocksdb::IOOptions;
  using Debug = rocksdb::IODebugContext;

  explicit SinkFile(RowTableWriter::Sink sink) : sink_(std::move(sink)) {}

  using FSWritableFile::Append;
  IOStatus Append(const rocksdb::Slice& bytes, const IOOptions&, Debug*) override {
    size_ += bytes.size();
    return sink_(bytes.ToStringView()).ok() ? IOStatus::OK() : IOStatus::IOError();
  }
  uint64_t GetFileSize(const IOOptions&, Debug*) override { return size_; }

  // These are for the owner of the sink to do.
  IOStatus Flush(const IOOptions&, Debug*) override { return IOStatus::OK(); }
  IOStatus Sync(const IOOptions&, Debug*) override { return IOStatus::OK(); }
  IOStatus Close(const IOOptions&, Debug*) override { return IOStatus::OK(); }

 private:
  RowTableWriter::Sink sink_;
  uint64_t size_ = 0;
};

class SinkFileSystem final : public rocksdb::FileSystemWrapper {
 public:
  explicit SinkFileSystem(RowTableWriter::Sink sink) : FileSystemWrapper(Default()), sink_(std::move(sink)) {}

  const char* Name() const override { return "SinkFileSystem"; }

  rocksdb::IOStatus NewWritableFile(const std::string&, const rocksdb::FileOptions&,
                                    std::unique_ptr<rocksdb::FSWritableFile>* file, rocksdb::IODebugContext*) override {
    *file = std::make_unique<SinkFile>(sink_);
    return rocksdb::IOStatus::OK();
  }
  rocksdb::IOStatus DeleteFile(const std::string&, const rocksdb::IOOptions&, rocksdb::IODebugContext*) override {
    return rocksdb::IOStatus::OK();
  }

 private:
  RowTableWriter::Sink sink_;
};

}  // namespace

RowTableWriter::RowTableWriter() = default;
RowTableWriter::~RowTableWriter() = default;

absl::StatusOr<std::unique_ptr<RowTableWriter>> RowTableWriter::Create(Sink sink, size_t block_bytes) {
  std::unique_ptr<RowTableWriter> writer(new RowTableWriter);
  writer->environment_ = rocksdb::NewCompositeEnv(std::make_shared<SinkFileSystem>(
      [sink = std::move(sink), &status = writer->sink_status_](std::string_view bytes) {
        status.Update(sink(bytes));
        return status;
      }));
  rocksdb::Options options = TableOptions(block_bytes);
  options.env = writer->environment_.get();
  rocksdb::EnvOptions file;
  file.writable_file_max_buffer_size = 64 << 10;  // Stays in the cache on its way to the sink.
  writer->writer_ = std::make_unique<rocksdb::SstFileWriter>(file, options);
  RETURN_IF_ERROR(ToStatus(writer->writer_->Open("rows")));
  return writer;
}

absl::Status RowTableWriter::Add(uint32_t number, std::string_view row) {
  return OrSinkError(ToStatus(writer_->Put(RowKey(number).slice(), row)));
}

absl::Status RowTableWriter::Finish() { return OrSinkError(ToStatus(writer_->Finish())); }

RowTable::RowTable() = default;
RowTable::~RowTable() = default;

absl::Status RowTable::Ingest(const Path& sst, const Path& folder) {
  rocksdb::Options options = TableOptions();
  options.create_if_missing = true;
  options.error_if_exists = true;
  std::unique_ptr<rocksdb::DB> db;
  RETURN_IF_ERROR(ToStatus(rocksdb::DB::Open(options, folder.native(), &db)));
  rocksdb::IngestExternalFileOptions ingest;
  ingest.move_files = true;
  RETURN_IF_ERROR(ToStatus(db->IngestExternalFile({sst.native()}, ingest)));
  return ToStatus(db->Close());
}

absl::StatusOr<std::unique_ptr<RowTable>> RowTable::Open(const Path& folder) {
  std::unique_ptr<RowTable> table(new RowTable);
  RETURN_IF_ERROR(ToStatus(rocksdb::DB::OpenForReadOnly(TableOptions(), folder.native(), &table->db_)));
  return table;
}

absl::Status RowTable::Get(std::span<const uint32_t> numbers,
                           absl::FunctionRef<absl::Status(std::string_view)> use) const {
  for (size_t first = 0; first < numbers.size(); first += kRowsPerRead) {
    const std::span<const uint32_t> batch = numbers.subspan(first, std::min(kRowsPerRead, numbers.size() - first));
    const std::vector<RowKey> keys(batch.begin(), batch.end());
    std::vector<rocksdb::Slice> slices(keys.size());
    std::ranges::transform(keys, slices.begin(), &RowKey::slice);
    std::vector<rocksdb::PinnableSlice> rows(keys.size());
    std::vector<rocksdb::Status> statuses(keys.size());
    db_->MultiGet({}, db_->DefaultColumnFamily(), keys.size(), slices.data(), rows.data(), statuses.data());
    for (size_t i = 0; i < keys.size(); ++i) {
      if (statuses[i].IsNotFound()) return absl::DataLossError(absl::StrCat("the store has lost row ", batch[i]));
      RETURN_IF_ERROR(ToStatus(statuses[i]));
      RETURN_IF_ERROR(use(rows[i].ToStringView()));
    }
  }
  return absl::OkStatus();
}

absl::Status RowTable::Scan(absl::FunctionRef<absl::Status(uint32_t, std::string_view)> use) const {
  rocksdb::ReadOptions options;
  options.readahead_size = 2 << 20;
  const std::unique_ptr<rocksdb::Iterator> at(db_->NewIterator(options));
  for (at->SeekToFirst(); at->Valid(); at->Next()) {
    RETURN_IF_ERROR(use(RowKey::NumberOf(at->key().ToStringView()), at->value().ToStringView()));
  }
  return ToStatus(at->status());
}

}  // namespace orrery::storage
