#include "storage/content.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/status.h"
#include "orrery/store/v1/records.pb.h"
#include "storage/durable_file.h"

namespace orrery::storage {
namespace {
constexpr size_t kLargestInDatabase = 128 << 10;
}

ContentStore::Writer::~Writer() {
  if (spill_.valid()) RemoveTree(spill_path_);
}

absl::Status ContentStore::Writer::Append(std::string_view bytes) {
  size_ += bytes.size();
  if (buffer_.size() + bytes.size() <= kLargestInDatabase) {
    buffer_ += bytes;
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(store_.CheckRoom(buffer_.size() + bytes.size()));
  if (!spill_.valid()) {
    spill_path_ = store_.NewScratchPath();
    ASSIGN_OR_RETURN(spill_, CreateFile(spill_path_));
  }
  RETURN_IF_ERROR(WriteAll(spill_.get(), buffer_, spill_path_.native()));
  buffer_.clear();
  return WriteAll(spill_.get(), bytes, spill_path_.native());
}

absl::Status ContentStore::Writer::Commit(const std::string& key, const Path& file) {
  store::v1::ContentRecord record;
  record.set_size_bytes(size_);
  record.set_create_time_s(store_.clock_.Now());
  if (spill_.valid()) {
    RETURN_IF_ERROR(WriteAll(spill_.get(), buffer_, spill_path_.native()));
    RETURN_IF_ERROR(CommitFile(spill_.get(), spill_path_, store_.root_ / file));
    record.set_file(file.native());
  } else {
    record.set_data(std::move(buffer_));
  }
  return store_.database_.Write({{key, record.SerializeAsString()}});
}

void ContentStore::Remove(const Path& path) {
  const std::shared_lock not_held(discarding_);
  RemoveTree(path);
}

uint64_t ContentStore::FirstScratchName() { return uint64_t{std::random_device()()} << 32; }

void ContentStore::Discard(const Path& path) {
  const std::shared_lock not_held(discarding_);
  const Path doomed = NewScratchPath();
  if (!MakeFolders(scratch_folder()).ok() || rename(path.c_str(), doomed.c_str()) != 0) return RemoveTree(path);
  const std::scoped_lock lock(mutex_);
  std::erase_if(discards_, [](const auto& discard) {
    return discard.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  discards_.emplace_back(std::async(std::launch::async, RemoveTree, doomed));
}

absl::Status ContentStore::SetAside(const Path& path) {
  const Path target = root_ / "lost+found" /
                      absl::StrCat(path.parent_path().filename().native(), "-", path.filename().native(), "-",
                                   absl::Hex(++scratch_names_));
  RETURN_IF_ERROR(MakeFolders(target.parent_path()));
  return rename(path.c_str(), target.c_str()) == 0 ? absl::OkStatus() : SystemError("move", path.native());
}

Bytes ContentStore::FreeBytes() const {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(root_, error);
  // Some file systems do not say.
  return error || space.capacity == 0 ? INT64_MAX : static_cast<Bytes>(std::min<uintmax_t>(space.available, INT64_MAX));
}

absl::Status ContentStore::CheckRoom(uint64_t bytes) const {
  const Bytes free = FreeBytes();
  if (std::cmp_less_equal(bytes, free - kDiskReserve)) return absl::OkStatus();
  return Shortage("the store's disk is full: it has ", FormatBytes(free), " free, keeps ", FormatBytes(kDiskReserve),
                  " in reserve, and needs ", FormatBytes(bytes),
                  " more. Free some space, for example with `orrery gnn delete` or `orrery jobs delete --older-than`");
}

void ContentStore::AwaitDiscards() {
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_future<void>> pending = discards_;
  lock.unlock();
  for (const std::shared_future<void>& discard : pending) discard.wait();
}

absl::StatusOr<std::optional<SharedBytes>> ContentStore::Read(std::string_view key) const {
  ASSIGN_OR_RETURN(const std::optional<std::string> value, database_.Get(key));
  if (!value) return std::nullopt;
  ASSIGN_OR_RETURN(store::v1::ContentRecord record, ParseRecord<store::v1::ContentRecord>(key, *value));
  if (!record.has_file()) return SharedBytes(std::move(*record.mutable_data()));
  const absl::StatusOr<SharedBytes> bytes = SharedBytes::Read(root_ / record.file());
  if (!bytes.ok()) return AsDataLoss(bytes.status());
  if (bytes->view().size() != record.size_bytes()) {
    return absl::DataLossError(absl::StrCat((root_ / record.file()).native(), " holds ", bytes->view().size(),
                                            " bytes, but was stored with ", record.size_bytes()));
  }
  return *bytes;
}

}  // namespace orrery::storage
