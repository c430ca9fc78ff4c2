// Fills many regions of a file at once, each from its start, in large writes. It is how data gets from one order into
// another in a single pass, however much larger than memory it is.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "engine/gnn/io/block_file.h"

namespace orrery::gnn {

// Different threads may fill different buckets.
class BucketWriter {
 public:
  // `starts` are on blocks. It holds `memory`, but at least a block for each bucket. `file` must outlive it.
  BucketWriter(const BlockFile& file, std::span<const Bytes> starts, Bytes memory);

  absl::Status Append(int64_t bucket, const void* bytes, Bytes size) {
    Bucket& to = buckets_[bucket];
    if (to.held + size >= buffer_bytes_) return AppendAndWrite(to, static_cast<const char*>(bytes), size);
    std::memcpy(to.buffer + to.held, bytes, size);
    to.held += size;
    return absl::OkStatus();
  }

  // Each bucket's last write fills up its block.
  absl::Status Finish();

 private:
  struct alignas(64) Bucket {
    char* buffer = nullptr;
    Bytes held = 0;
    Bytes offset = 0;
  };

  absl::Status AppendAndWrite(Bucket& bucket, const char* bytes, Bytes size) const;

  const BlockFile& file_;
  Bytes buffer_bytes_;
  Array<char> memory_;
  std::vector<Bucket> buckets_;
};

// A nameless file with a region for each of some buckets, whose sizes are known in advance.
struct SpillFile {
  static absl::StatusOr<SpillFile> Create(Workspace& workspace, std::vector<Bytes> sizes);

  StreamReader Read(int64_t bucket) const { return {file, starts[bucket], starts[bucket] + sizes[bucket]}; }

  BlockFile file;
  std::vector<Bytes> starts;
  std::vector<Bytes> sizes;
};

}  // namespace orrery::gnn
