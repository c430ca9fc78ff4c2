#include "server/inputs/user_files.h"

#include "base/status.h"
#include "base/text.h"

namespace orrery::server {
namespace {

constexpr size_t kLongestPath = 4096;

// The working folder is "".
Path Normal(const Path& path) {
  const Path normal = path.lexically_normal();
  return normal == "." ? Path() : normal.has_filename() ? normal : normal.parent_path();
}

bool HasSource(const v1::InputFile& file) { return file.source_case() != v1::InputFile::SOURCE_NOT_SET; }

}  // namespace

UserFiles::UserFiles(const v1::Manifest& manifest, const JobFiles& contents) : contents_(contents) {
  const auto place = [&](Path path) {
    for (; path.has_filename() && folders_[path.parent_path()].insert(path.filename()).second;)
      path = path.parent_path();
  };
  for (const v1::InputFile& file : manifest.files()) {
    if (file.name().size() > kLongestPath) continue;
    const Path path = Normal(file.name());
    const v1::InputFile*& known = files_[path];
    if (known == nullptr || HasSource(file)) known = &file;
    place(path);
  }
  for (const std::string& folder : manifest.folders()) {
    if (folder.size() > kLongestPath) continue;
    folders_[Normal(folder)];
    place(Normal(folder));
  }
  for (const v1::UnreadablePath& failure : manifest.unreadable()) errors_[Normal(failure.path())] = failure.error();
  for (const std::string& path : manifest.searched()) searched_.insert(Normal(path));
}

void UserFiles::Need(const Path& path, bool whole) {
  // No file has such a name.
  if (path.empty() || path.native().size() > kLongestPath || path.native().find('\0') != std::string::npos) return;
  const Path normal = Normal(path);
  const bool in_listing = searched_.contains(normal.parent_path()) && !errors_.contains(normal.parent_path());
  if (!searched_.contains(normal) && (whole || !in_listing)) unsearched_.insert(ToValidUtf8(path.native()));
}

absl::Status UserFiles::Readable(const std::string& key) const {
  const auto error = errors_.find(key);
  return error == errors_.end() ? absl::OkStatus() : BadInput(error->second);
}

bool UserFiles::IsFile(const Path& path) {
  if (files_.contains(Normal(path))) return true;
  Need(path, /*whole=*/false);
  return false;
}

bool UserFiles::IsFolder(const Path& path) {
  if (!path.empty() && folders_.contains(Normal(path))) return true;
  Need(path, /*whole=*/false);
  return false;
}

absl::StatusOr<std::vector<std::string>> UserFiles::List(const Path& folder) {
  Need(folder, /*whole=*/true);
  RETURN_IF_ERROR(Readable(Normal(folder)));
  const auto found = folders_.find(Normal(folder));
  return found == folders_.end() ? std::vector<std::string>() : std::vector(found->second.begin(), found->second.end());
}

absl::StatusOr<std::vector<std::string>> UserFiles::Extensions(const Path& prefix) {
  std::vector<std::string> names;
  if (!prefix.has_filename()) return names;
  Need(prefix, /*whole=*/false);
  const Path parent = Normal(prefix.parent_path());
  RETURN_IF_ERROR(Readable(parent));
  const auto folder = folders_.find(parent);
  if (folder == folders_.end()) return names;
  const std::string start = prefix.filename().native() + ".";
  for (auto name = folder->second.lower_bound(start); name != folder->second.end() && name->starts_with(start); ++name)
    names.push_back(*name);
  return names;
}

absl::StatusOr<const v1::InputFile*> UserFiles::SourceOf(const v1::InputFile& file) {
  if (HasSource(file)) return &file;
  const std::string key = Normal(file.name());
  if (const auto found = files_.find(key); found != files_.end() && HasSource(*found->second)) return found->second;
  RETURN_IF_ERROR(Readable(key));
  unread_.insert(file.name());
  return nullptr;
}

absl::StatusOr<std::string> UserFiles::Head(const v1::InputFile& file, size_t most) {
  ASSIGN_OR_RETURN(const v1::InputFile* const source, SourceOf(file));
  if (source == nullptr) return "";
  ASSIGN_OR_RETURN(const SharedBytes bytes, contents_.Read(*source));
  return std::string(bytes.view().substr(0, most));
}

v1::InputFile FileAt(const Path& path) {
  v1::InputFile file;
  file.set_name(ToValidUtf8(path.native()));
  return file;
}

bool SamePath(const Path& a, const Path& b) { return Normal(a) == Normal(b); }

}  // namespace orrery::server
