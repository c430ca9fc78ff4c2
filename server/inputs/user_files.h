// The client's files, as far as its manifest shows them.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/os/file.h"
#include "orrery/v1/input.pb.h"
#include "server/execution/job_files.h"

namespace orrery::server {

// What the manifest does not cover counts as absent, and is noted, so that a client can add it and try again.
// Not thread-safe.
class UserFiles {
 public:
  // Both must outlive it.
  UserFiles(const v1::Manifest& manifest, const JobFiles& contents);

  bool IsFile(const Path& path);
  bool IsFolder(const Path& path);
  bool Exists(const Path& path) { return IsFile(path) || IsFolder(path); }

  // The names in a folder, sorted; none if there is no such folder.
  absl::StatusOr<std::vector<std::string>> List(const Path& folder);

  // The names beside `prefix` that start with its own and a dot.
  absl::StatusOr<std::vector<std::string>> Extensions(const Path& prefix);

  // The start of a file's content, up to `most` bytes; empty if the client has yet to send it.
  absl::StatusOr<std::string> Head(const v1::InputFile& file, size_t most);

  // The entry that gives a source to a file without one; null if the client has yet to send it.
  absl::StatusOr<const v1::InputFile*> SourceOf(const v1::InputFile& file);

  // As in FindInputsResponse.
  const std::set<std::string>& unsearched() const { return unsearched_; }
  const std::set<std::string>& unread() const { return unread_; }

 private:
  // `whole` also asks for what lies in it.
  void Need(const Path& path, bool whole);
  absl::Status Readable(const std::string& key) const;

  const JobFiles& contents_;
  // All by their normal paths.
  std::map<std::string, const v1::InputFile*> files_;
  std::map<std::string, std::set<std::string>> folders_;
  std::map<std::string, std::string> errors_;
  std::set<std::string> searched_;

  std::set<std::string> unsearched_;
  std::set<std::string> unread_;
};

// Stands for the file of the manifest at `path`.
v1::InputFile FileAt(const Path& path);

// Whether two paths differ only in how they are written.
bool SamePath(const Path& a, const Path& b);

}  // namespace orrery::server
