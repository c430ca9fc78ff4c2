// Where a job's inputs come from, and which of them a request may name.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "base/wire/messages.h"
#include "engine/core/job_context.h"

namespace orrery::server {

// Thread-safe.
class JobFiles final : public FileSource {
 public:
  using BlobReader = std::function<absl::StatusOr<SharedBytes>(const std::string& sha256)>;

  // A server_path must lie below one of `allowed_roots`, which hold no symbolic links.
  JobFiles(BlobReader read_blob, std::vector<Path> allowed_roots)
      : read_blob_(std::move(read_blob)), allowed_roots_(std::move(allowed_roots)) {}

  // Errors name the file.
  absl::StatusOr<SharedBytes> Read(const v1::InputFile& file) const;
  absl::StatusOr<std::unique_ptr<FileContent>> Open(const v1::InputFile& file) override;

  // Checks a server_path, and gives it the stamp of its file unless it has one.
  absl::Status Stamp(v1::InputFile& file) const;

  // Checks a server_path and its stamp, and holds on to its file, which PathOf() then names whatever becomes of the
  // path.
  absl::StatusOr<UniqueFd> Pin(const v1::InputFile& file) const;
  static Path PathOf(int pinned_fd);

  const std::vector<Path>& allowed_roots() const { return allowed_roots_; }

 private:
  absl::StatusOr<UniqueFd> PinPath(const Path& path) const;

  const BlobReader read_blob_;
  const std::vector<Path> allowed_roots_;
};

// Call it after reading. Fails if a stamped file of the request was written to meanwhile; one that was merely deleted
// or replaced gave its reader the old bytes.
absl::Status CheckNotRewritten(const google::protobuf::Message& request);

// Compares paths as they are written.
bool IsBelowAny(const std::vector<Path>& roots, const Path& path);

// Refuses a name that would leave the folder into which a client downloads the artifact.
absl::Status CheckArtifactName(std::string_view name);

}  // namespace orrery::server
