// Files that bypass the page cache where the file system allows it. Copying through the cache would cost as much
// processor time as the model does, and would count against a container's memory limit.
#pragma once

#include <cstring>
#include <future>
#include <memory>
#include <span>
#include <utility>

#include "base/status.h"
#include "engine/gnn/io/array.h"
#include "engine/gnn/io/workspace.h"

namespace orrery::gnn {

// Addresses and offsets are multiples of kBlockBytes, and a buffer has room for its size rounded up to one.
// Thread-safe. The workspace counts the traffic, and must outlive the file.
class BlockFile {
 public:
  static absl::StatusOr<BlockFile> Open(Workspace& workspace, const Path& path);

  // Replaces any file at `path`, and claims `size` bytes of disk for the new one.
  static absl::StatusOr<BlockFile> Create(Workspace& workspace, const Path& path, Bytes size = 0);

  // A file in the workspace that is gone once it is closed.
  static absl::StatusOr<BlockFile> CreateNameless(Workspace& workspace, Bytes size = 0);

  absl::Status Read(Bytes offset, void* buffer, Bytes size) const;
  absl::Status Write(Bytes offset, const void* buffer, Bytes size) const;

  // Reads from any offset into a buffer with two blocks to spare, and returns where in it the bytes start.
  absl::StatusOr<char*> ReadAround(Bytes offset, char* buffer, Bytes size) const;

  absl::Status Truncate(Bytes size) const;
  absl::Status Sync() const;

  // Gives the file its lasting name, such that after a power cut it is whole or absent.
  absl::Status Commit(const Path& path);

  const Path& path() const { return path_; }

 private:
  BlockFile(Workspace& workspace, Path path, UniqueFd fd)
      : workspace_(&workspace), path_(std::move(path)), fd_(std::move(fd)) {}

  Workspace* workspace_;
  Path path_;
  UniqueFd fd_;
};

// pread(2) of exactly `size` bytes, for files that do go through the cache.
absl::Status ReadExactly(int fd, Bytes offset, void* buffer, Bytes size, std::string_view name);

// Writes a file from start to end, in pieces of any size. The disk takes one buffer while the next is filled.
class StreamWriter {
 public:
  static absl::StatusOr<StreamWriter> Create(Workspace& workspace, const Path& path);
  static absl::StatusOr<StreamWriter> CreateNameless(Workspace& workspace);

  absl::Status Append(const void* bytes, Bytes size);

  // Returns the file, open for reading.
  absl::StatusOr<BlockFile> Finish();

  // Finishes a file that is to last, and flushes it to the disk.
  absl::Status Keep();

 private:
  explicit StreamWriter(BlockFile file);

  absl::Status Flush();

  std::unique_ptr<BlockFile> file_;
  Array<char> memory_{kHugePageBytes};
  char* buffer_ = memory_.data();
  char* in_transit_ = buffer_ + kHugePageBytes / 2;
  Bytes flushed_ = 0;
  Bytes held_ = 0;
  std::future<absl::Status> writing_;
};

// Reads the bytes from `begin` to `end` of a file, which must outlive it. It reads ahead of its caller.
class StreamReader {
 public:
  StreamReader(const BlockFile& file, Bytes begin, Bytes end);

  // Up to `most` values, valid until the next call; none at the end. The size of T divides a block's.
  // The block after them can be read too, and holds zeros or other values of the file.
  template <typename T>
  absl::StatusOr<std::span<const T>> Next(int64_t most) {
    static_assert(kBlockBytes % sizeof(T) == 0);
    if (position_ >= loaded_end_) RETURN_IF_ERROR(Load());
    const int64_t count = std::min(most, (loaded_end_ - position_) / Bytes{sizeof(T)});
    const char* first = buffer_ + (position_ - loaded_begin_);
    position_ += count * Bytes{sizeof(T)};
    return std::span(reinterpret_cast<const T*>(first), count);
  }

  absl::Status Read(void* out, Bytes size) {
    if (position_ + size > loaded_end_) return ReadAcrossLoads(out, size);
    std::memcpy(out, buffer_ + (position_ - loaded_begin_), size);
    position_ += size;
    return absl::OkStatus();
  }

  void Skip(Bytes size) { position_ += size; }

 private:
  absl::Status Load();
  absl::Status ReadAcrossLoads(void* out, Bytes size);

  const BlockFile& file_;
  Array<char> memory_{kHugePageBytes};
  char* buffer_ = memory_.data();
  char* in_transit_ = buffer_ + kHugePageBytes / 2;
  Bytes position_;
  Bytes end_;
  Bytes loaded_begin_ = 0;
  Bytes loaded_end_ = 0;
  std::future<absl::Status> reading_;  // Of the bytes from loaded_end_ on.
};

// Writes a whole file, and flushes it to the disk.
absl::Status SaveBytes(Workspace& workspace, const Path& path, const void* bytes, Bytes size);

// Puts values on disk, to free their memory for a while.
template <typename T>
absl::StatusOr<BlockFile> SetAside(Workspace& workspace, const Array<T>& values) {
  ASSIGN_OR_RETURN(BlockFile file, BlockFile::CreateNameless(workspace));
  RETURN_IF_ERROR(file.Write(0, values.data(), values.bytes()));
  return file;
}

template <typename T>
absl::StatusOr<Array<T>> LoadArray(const BlockFile& file, int64_t count) {
  Array<T> values(count);
  RETURN_IF_ERROR(file.Read(0, values.data(), values.bytes()));
  return values;
}

template <typename T>
absl::StatusOr<Array<T>> LoadArray(Workspace& workspace, const Path& path, int64_t count) {
  ASSIGN_OR_RETURN(const BlockFile file, BlockFile::Open(workspace, path));
  return LoadArray<T>(file, count);
}

}  // namespace orrery::gnn
