#include "engine/gnn/io/block_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace orrery::gnn {
namespace {

// Half of a stream's memory, but for the block that a reader may look into.
constexpr Bytes kStreamBuffer = kHugePageBytes / 2 - kBlockBytes;
// A layer's large reads take turns at the disk with the writes that the threads wait for.
constexpr Bytes kLargestCall = 8 * kMiB;

absl::StatusOr<UniqueFd> OpenDirect(const Path& path, int flags) {
  ASSIGN_OR_RETURN(UniqueFd fd, OpenFile(path, flags));
  fcntl(fd.get(), F_SETFL, O_DIRECT);  // Where it is refused, the same calls work through the cache.
  return fd;
}

// Reads at least `size` bytes, asking for up to `room`.
absl::Status ReadAtLeast(int fd, Bytes offset, char* buffer, Bytes size, Bytes room, std::string_view name) {
  for (Bytes done = 0; done < size;) {
    const ssize_t count = pread(fd, buffer + done, std::min(room - done, kLargestCall), offset + done);
    if (count < 0 && errno != EINTR) return SystemError("read", name);
    if (count == 0) return absl::DataLossError(absl::StrCat(name, " is cut short"));
    done += std::max<ssize_t>(count, 0);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadExactly(int fd, Bytes offset, void* buffer, Bytes size, std::string_view name) {
  return ReadAtLeast(fd, offset, static_cast<char*>(buffer), size, size, name);
}

absl::StatusOr<BlockFile> BlockFile::Open(Workspace& workspace, const Path& path) {
  ASSIGN_OR_RETURN(UniqueFd fd, OpenDirect(path, O_RDONLY));
  return BlockFile(workspace, path, std::move(fd));
}

absl::StatusOr<BlockFile> BlockFile::Create(Workspace& workspace, const Path& path, Bytes size) {
  ASSIGN_OR_RETURN(UniqueFd fd, OpenDirect(path, O_RDWR | O_CREAT | O_TRUNC));
  if (size > 0 && fallocate(fd.get(), 0, 0, size) != 0 && (errno != EOPNOTSUPP || ftruncate(fd.get(), size) != 0)) {
    return SystemError("make room for", path.native());
  }
  return BlockFile(workspace, path, std::move(fd));
}

absl::StatusOr<BlockFile> BlockFile::CreateNameless(Workspace& workspace, Bytes size) {
  const Path path = workspace.folder / "scratch";
  absl::StatusOr<BlockFile> file = Create(workspace, path, size);
  RemoveTree(path);
  return file;
}

absl::Status BlockFile::Read(Bytes offset, void* buffer, Bytes size) const {
  workspace_->read_bytes += size;
  return ReadAtLeast(fd_.get(), offset, static_cast<char*>(buffer), size, RoundUp(size, kBlockBytes), path_.native());
}

absl::StatusOr<char*> BlockFile::ReadAround(Bytes offset, char* buffer, Bytes size) const {
  const Bytes lead = offset % kBlockBytes;
  RETURN_IF_ERROR(Read(offset - lead, buffer, lead + size));
  return buffer + lead;
}

absl::Status BlockFile::Write(Bytes offset, const void* buffer, Bytes size) const {
  size = RoundUp(size, kBlockBytes);
  workspace_->written_bytes += size;
  for (Bytes done = 0; done < size;) {
    const ssize_t count =
        pwrite(fd_.get(), static_cast<const char*>(buffer) + done, std::min(size - done, kLargestCall), offset + done);
    if (count < 0 && errno != EINTR) return SystemError("write", path_.native());
    done += std::max<ssize_t>(count, 0);
  }
  return absl::OkStatus();
}

absl::Status BlockFile::Truncate(Bytes size) const {
  return ftruncate(fd_.get(), size) == 0 ? absl::OkStatus() : SystemError("write", path_.native());
}

absl::Status BlockFile::Sync() const {
  return fdatasync(fd_.get()) == 0 ? absl::OkStatus() : SystemError("write", path_.native());
}

absl::Status BlockFile::Commit(const Path& path) { return CommitFile(fd_.get(), std::exchange(path_, path), path); }

StreamWriter::StreamWriter(BlockFile file) : file_(std::make_unique<BlockFile>(std::move(file))) {}

absl::StatusOr<StreamWriter> StreamWriter::Create(Workspace& workspace, const Path& path) {
  ASSIGN_OR_RETURN(BlockFile file, BlockFile::Create(workspace, path));
  return StreamWriter(std::move(file));
}

absl::StatusOr<StreamWriter> StreamWriter::CreateNameless(Workspace& workspace) {
  ASSIGN_OR_RETURN(BlockFile file, BlockFile::CreateNameless(workspace));
  return StreamWriter(std::move(file));
}

absl::Status StreamWriter::Append(const void* bytes, Bytes size) {
  for (Bytes done = 0; done < size;) {
    const Bytes count = std::min(size - done, kStreamBuffer - held_);
    std::memcpy(buffer_ + held_, static_cast<const char*>(bytes) + done, count);
    done += count;
    held_ += count;
    if (held_ == kStreamBuffer) RETURN_IF_ERROR(Flush());
  }
  return absl::OkStatus();
}

absl::Status StreamWriter::Flush() {
  if (writing_.valid()) RETURN_IF_ERROR(writing_.get());
  std::swap(buffer_, in_transit_);
  writing_ = std::async(std::launch::async, &BlockFile::Write, file_.get(), flushed_, in_transit_, held_);
  flushed_ += std::exchange(held_, 0);
  return absl::OkStatus();
}

absl::StatusOr<BlockFile> StreamWriter::Finish() {
  RETURN_IF_ERROR(Flush());
  RETURN_IF_ERROR(writing_.get());
  RETURN_IF_ERROR(file_->Truncate(flushed_));
  memory_ = {};
  return std::move(*file_);
}

absl::Status StreamWriter::Keep() {
  ASSIGN_OR_RETURN(const BlockFile file, Finish());
  return file.Sync();
}

StreamReader::StreamReader(const BlockFile& file, Bytes begin, Bytes end) : file_(file), position_(begin), end_(end) {}

absl::Status StreamReader::Load() {
  const auto size_from = [&](Bytes begin) { return std::min(kStreamBuffer, end_ - begin); };
  const bool is_read_ahead = reading_.valid() && position_ < loaded_end_ + size_from(loaded_end_);
  if (reading_.valid()) RETURN_IF_ERROR(reading_.get());
  loaded_begin_ = is_read_ahead ? loaded_end_ : RoundDown(position_, kBlockBytes);
  loaded_end_ = position_;
  if (position_ >= end_) {
    loaded_begin_ = position_;
    return absl::OkStatus();
  }
  if (!is_read_ahead) RETURN_IF_ERROR(file_.Read(loaded_begin_, in_transit_, size_from(loaded_begin_)));
  std::swap(buffer_, in_transit_);
  loaded_end_ = loaded_begin_ + size_from(loaded_begin_);
  if (loaded_end_ < end_) {
    reading_ =
        std::async(std::launch::async, &BlockFile::Read, &file_, loaded_end_, in_transit_, size_from(loaded_end_));
  }
  return absl::OkStatus();
}

absl::Status StreamReader::ReadAcrossLoads(void* out, Bytes size) {
  for (Bytes done = 0; done < size;) {
    ASSIGN_OR_RETURN(const std::span<const char> bytes, Next<char>(size - done));
    if (bytes.empty()) return absl::DataLossError(absl::StrCat(file_.path().native(), " is cut short"));
    std::memcpy(static_cast<char*>(out) + done, bytes.data(), bytes.size());
    done += std::ssize(bytes);
  }
  return absl::OkStatus();
}

absl::Status SaveBytes(Workspace& workspace, const Path& path, const void* bytes, Bytes size) {
  ASSIGN_OR_RETURN(StreamWriter writer, StreamWriter::Create(workspace, path));
  RETURN_IF_ERROR(writer.Append(bytes, size));
  return writer.Keep();
}

}  // namespace orrery::gnn
