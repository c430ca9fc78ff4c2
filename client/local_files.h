// Files on the client's side, on their way into a request.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "orrery/v1/input.pb.h"

namespace orrery::client {

// Stands for the file at `path` in a request. Client::Submit() reads it and sends it if need be.
v1::InputFile LocalFile(const Path& path);

// Lets a private server read a LocalFile() where it lies, if it has at least `least_bytes`.
void LeaveInPlace(v1::InputFile& file, uint64_t least_bytes);

// Content that a request names by its hash.
struct Upload {
  absl::StatusOr<SharedBytes> Read() const { return bytes ? *bytes : SharedBytes::Read(path); }

  std::string sha256;
  size_t size = 0;
  Path path;
  std::optional<SharedBytes> bytes;  // Only for what cannot be read again, such as a pipe.
};

// Makes every InputFile of `request` fit to send. A few small files travel inside the request, which saves two
// calls. The others are replaced by their hash and returned, each content once.
absl::StatusOr<std::vector<Upload>> StageFiles(google::protobuf::Message& request);

}  // namespace orrery::client
