#include "storage/durable_file.h"

#include <unistd.h>

#include "base/status.h"

namespace orrery::storage {

absl::Status WriteDurably(const Path& path, std::string_view bytes) {
  const Path draft = path.native() + ".part";
  ASSIGN_OR_RETURN(const UniqueFd file, CreateFile(draft));
  RETURN_IF_ERROR(WriteAll(file.get(), bytes, draft.native()));
  return CommitFile(file.get(), draft, path);
}

absl::Status LinkFile(const Path& from, const Path& to) {
  RETURN_IF_ERROR(MakeFolders(to.parent_path()));
  if (link(from.c_str(), to.c_str()) == 0) return absl::OkStatus();
  const absl::StatusOr<SharedBytes> bytes = SharedBytes::Read(from);
  return bytes.ok() ? WriteDurably(to, bytes->view()) : AsDataLoss(bytes.status());
}

absl::Status AsDataLoss(const absl::Status& status) {
  return status.ok() || IsShortage(status) ? status : absl::DataLossError(status.message());
}

}  // namespace orrery::storage
