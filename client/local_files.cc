#include "client/local_files.h"

#include <map>
#include <set>

#include "base/os/sha256.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wire/messages.h"

namespace orrery::client {
namespace {
constexpr size_t kLargestInlineFile = 32 << 10;
constexpr size_t kMostInlineBytes = 256 << 10;
}  // namespace

v1::InputFile LocalFile(const Path& path) {
  v1::InputFile file;
  file.set_name(path.native());
  return file;
}

void LeaveInPlace(v1::InputFile& file, uint64_t least_bytes) {
  std::error_code error;
  const std::string path = std::filesystem::canonical(file.name(), error);
  // A pipe is uploaded, and so is a file whose path a request cannot hold.
  if (IsFile(path) && std::filesystem::file_size(path, error) >= least_bytes && ToValidUtf8(path) == path)
    file.set_server_path(path);
}

absl::StatusOr<std::vector<Upload>> StageFiles(google::protobuf::Message& request) {
  std::vector<Upload> uploads;
  std::set<std::string> seen;
  std::map<std::string, const v1::InputFile*> staged;  // by path, so that each is read and hashed once
  size_t inline_bytes = 0;
  for (v1::InputFile* file : InputFilesIn(request)) {
    Upload upload = {.path = file->name()};
    file->set_name(ToValidUtf8(file->name()));
    if (file->has_sha256() || file->has_server_path()) continue;
    if (!file->has_content()) {
      if (IsFolder(upload.path)) continue;  // The server says which of its files it needs.
      const auto [earlier, is_first] = staged.try_emplace(upload.path, file);
      if (!is_first && earlier->second->has_sha256()) {
        file->set_sha256(earlier->second->sha256());
        continue;
      }
    }
    if (file->has_content()) upload.bytes = SharedBytes(std::move(*file->mutable_content()));
    ASSIGN_OR_RETURN(const SharedBytes bytes, upload.Read());
    upload.size = bytes.view().size();
    if (upload.size <= kLargestInlineFile && inline_bytes + upload.size <= kMostInlineBytes) {
      inline_bytes += upload.size;
      file->set_content(bytes.view());
      continue;
    }
    if (!IsFile(upload.path)) upload.bytes = bytes;
    upload.sha256 = Sha256::Of(bytes.view());
    file->set_sha256(upload.sha256);
    if (seen.insert(upload.sha256).second) uploads.push_back(std::move(upload));
  }
  return uploads;
}

}  // namespace orrery::client
