#include "engine/gnn/io/buckets.h"

#include <algorithm>

namespace orrery::gnn {

BucketWriter::BucketWriter(const BlockFile& file, std::span<const Bytes> starts, Bytes memory)
    : file_(file),
      buffer_bytes_(std::clamp(RoundDown(memory / std::ssize(starts), kBlockBytes), kBlockBytes, kHugePageBytes)),
      memory_(buffer_bytes_ * std::ssize(starts)) {
  for (const Bytes start : starts) buckets_.push_back({&memory_[std::ssize(buckets_) * buffer_bytes_], 0, start});
}

absl::Status BucketWriter::AppendAndWrite(Bucket& bucket, const char* bytes, Bytes size) const {
  for (Bytes done = 0; done < size;) {
    const Bytes count = std::min(size - done, buffer_bytes_ - bucket.held);
    std::memcpy(bucket.buffer + bucket.held, bytes + done, count);
    done += count;
    bucket.held += count;
    if (bucket.held < buffer_bytes_) break;
    RETURN_IF_ERROR(file_.Write(bucket.offset, bucket.buffer, bucket.held));
    bucket.offset += std::exchange(bucket.held, 0);
  }
  return absl::OkStatus();
}

absl::Status BucketWriter::Finish() {
  for (const Bucket& bucket : buckets_) RETURN_IF_ERROR(file_.Write(bucket.offset, bucket.buffer, bucket.held));
  return absl::OkStatus();
}

absl::StatusOr<SpillFile> SpillFile::Create(Workspace& workspace, std::vector<Bytes> sizes) {
  std::vector<Bytes> starts;
  starts.reserve(sizes.size());
  Bytes end = 0;
  for (const Bytes size : sizes) starts.push_back(std::exchange(end, end + RoundUp(size, kBlockBytes)));
  ASSIGN_OR_RETURN(BlockFile file, BlockFile::CreateNameless(workspace, end));
  return SpillFile{std::move(file), std::move(starts), std::move(sizes)};
}

}  // namespace orrery::gnn
