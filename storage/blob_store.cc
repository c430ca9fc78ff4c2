#include "storage/blob_store.h"

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "base/text.h"
#include "orrery/store/v1/records.pb.h"

namespace orrery::storage {
namespace {
std::string BlobKey(std::string_view sha256) { return absl::StrCat("blob/", sha256); }
std::string ClaimKey(std::string_view sha256) { return absl::StrCat("blob-claim/", sha256); }
Path BlobFile(std::string_view sha256) { return Path("blobs") / sha256; }
}  // namespace

absl::Status BlobStore::Upload::Append(std::string_view bytes) {
  hash_.Add(bytes);
  return writer_.Append(bytes);
}

absl::Status BlobStore::Upload::Commit(const std::string& sha256) {
  if (const std::string actual = hash_.Finish(); actual != sha256) {
    return BadInput("the upload announced as ", Quoted(sha256), " has the SHA-256 ", actual,
                    "; did the file change while it was read?");
  }
  const std::shared_lock lock(store_.deleting_);
  return writer_.Commit(BlobKey(sha256), BlobFile(sha256));
}

absl::StatusOr<SharedBytes> BlobStore::Read(std::string_view sha256) const {
  if (!Sha256::IsDigest(sha256)) return BadInput(Quoted(sha256), " is not a SHA-256 in lower-case hex");
  ASSIGN_OR_RETURN(const std::optional<SharedBytes> bytes, content_.Read(BlobKey(sha256)));
  if (!bytes) return BadInput("no file with the SHA-256 ", sha256, " has been uploaded");
  return *bytes;
}

std::optional<Path> BlobStore::FileOf(std::string_view sha256) const {
  const Path file = content_.root() / BlobFile(sha256);
  return Sha256::IsDigest(sha256) && IsFile(file) ? std::optional(file) : std::nullopt;
}

void BlobStore::Claim(std::string_view sha256) {
  const std::shared_lock lock(deleting_);
  if (!database_.Get(BlobKey(sha256)).value_or(std::nullopt)) return;
  // While this fails, so does deleting.
  database_.Write({{ClaimKey(sha256), absl::StrCat(content_.clock().Now())}}).IgnoreError();
}

absl::StatusOr<bool> BlobStore::IsClaimedSince(std::string_view sha256, int64_t time_s) const {
  ASSIGN_OR_RETURN(const std::optional<std::string> claim, database_.Get(ClaimKey(sha256)));
  if (int64_t claimed_s = 0; claim && absl::SimpleAtoi(*claim, &claimed_s) && claimed_s >= time_s) return true;
  ASSIGN_OR_RETURN(const std::optional<std::string> blob, database_.Get(BlobKey(sha256)));
  if (!blob) return false;
  ASSIGN_OR_RETURN(const auto record, ParseRecord<store::v1::ContentRecord>(BlobKey(sha256), *blob));
  return record.create_time_s() >= time_s;
}

absl::StatusOr<std::set<std::string>> BlobStore::UnclaimedSince(int64_t time_s) const {
  std::set<std::string> unclaimed;
  const std::string prefix = BlobKey("");
  RETURN_IF_ERROR(database_.Scan(prefix, [&](std::string_view key, std::string_view) {
    const std::string_view sha256 = key.substr(prefix.size());
    if (!IsClaimedSince(sha256, time_s).value_or(true)) unclaimed.emplace(sha256);
    return true;
  }));
  // A crash can leave a file without its record.
  ASSIGN_OR_RETURN(const std::vector<std::string> files, ListFolder(content_.root() / BlobFile("")));
  for (const std::string& sha256 : files) {
    if (!IsClaimedSince(sha256, time_s).value_or(true)) unclaimed.insert(sha256);
  }
  return unclaimed;
}

absl::StatusOr<bool> BlobStore::DeleteIfUnclaimedSince(std::string_view sha256, int64_t time_s) {
  const std::unique_lock lock(deleting_);
  ASSIGN_OR_RETURN(const bool claimed, IsClaimedSince(sha256, time_s));
  if (claimed) return false;
  RETURN_IF_ERROR(database_.Write({{BlobKey(sha256)}, {ClaimKey(sha256)}}));
  if (const std::optional<Path> file = FileOf(sha256)) {
    RETURN_IF_ERROR(database_.Sync());
    content_.Discard(*file);
  }
  return true;
}

}  // namespace orrery::storage
