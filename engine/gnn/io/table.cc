#include "engine/gnn/io/table.h"

#include <fcntl.h>
#include <unistd.h>

#include <cmath>

#include "base/input/gzip.h"
#include "base/status.h"

namespace orrery::gnn {

absl::StatusOr<std::unique_ptr<Table>> Table::Open(Workspace& workspace, const Input& input) {
  absl::StatusOr<UniqueFd> file = OpenFile(input.path, O_RDONLY);
  if (!file.ok()) return At(input.name, AsBadInput(file.status()));
  std::string magic(6, '\0');
  if (pread(file->get(), magic.data(), magic.size(), 0) < 0) return SystemError("read", input.name);
  if (magic == "\x93NUMPY") return OpenNpyTable(workspace, input.name, *std::move(file));
  if (magic.starts_with("PK\3\4")) {
    return BadInput(input.name, " is a zip archive, such as .npz or .pt; save each array with numpy.save");
  }
  return OpenTextTable(workspace, input.name, *std::move(file), IsGzip(magic));
}

std::optional<int64_t> ExactId(double value, int digits) {
  if (value != std::trunc(value) || std::abs(value) >= static_cast<double>(int64_t{1} << digits)) return std::nullopt;
  return static_cast<int64_t>(value);
}

}  // namespace orrery::gnn
