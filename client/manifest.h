// Answers a server's questions about this machine's files. Which of them a job reads is the server's decision.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "orrery/v1/input.pb.h"

namespace orrery::client {

// A server may ask only for names that the request, or a small file sent for it, mentions, and for run_ns3.py's
// default folders. So it cannot fetch other files. Not thread-safe.
class ManifestBuilder {
 public:
  // Made before the request's own files are staged. `in_place_from` is as for LeaveInPlace().
  ManifestBuilder(const google::protobuf::Message& request, std::optional<uint64_t> in_place_from);

  // Lists what there is of `path`, `path`.* and `path`/*.
  absl::Status Search(const std::string& path, v1::Manifest& manifest);

  // Adds the file, ready for StageFiles(), or else why it cannot be read.
  absl::Status Read(const std::string& path, v1::Manifest& manifest);

 private:
  absl::Status CheckMentioned(const Path& path);
  void List(const Path& folder, const std::string& start, v1::Manifest& manifest);
  void Add(const Path& path, v1::Manifest& manifest);

  const std::optional<uint64_t> in_place_from_;
  std::string mentions_;
  std::vector<Path> unquoted_;  // sent files whose text is not yet in mentions_
  std::set<std::string> listed_;
};

}  // namespace orrery::client
