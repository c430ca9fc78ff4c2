#include "engine/gnn/io/table.h"

#include <fcntl.h>
#include <unistd.h>

#include <charconv>
#include <cmath>
#include <limits>
#include <numeric>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/input/gzip.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/gnn/io/table_forms.h"

namespace orrery::gnn {
namespace {

template <typename T>
bool ParseWhole(std::string_view cell, T& value) {
  if (cell.starts_with('+')) cell.remove_prefix(1);
  const auto [end, error] = std::from_chars(cell.begin(), cell.end(), value);
  return error == std::errc() && end == cell.end();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Table>> Table::Open(Workspace& workspace, const Input& input, const TableHints& hints) {
  absl::StatusOr<UniqueFd> file = OpenFile(input.path, O_RDONLY);
  if (!file.ok()) return At(input.name, AsBadInput(file.status()));
  std::string magic(kNpyMagic.size(), '\0');
  if (pread(file->get(), magic.data(), magic.size(), 0) < 0) return SystemError("read", input.name);
  if (magic.starts_with("PAR1")) return OpenParquetTable(workspace, input.name, *std::move(file));
  if (magic != kNpyMagic && !magic.starts_with("PK\3\4")) {
    return OpenTextTable(workspace, input.name, *std::move(file), IsGzip(magic), hints);
  }
  ASSIGN_OR_RETURN(NpyBytes bytes, magic == kNpyMagic ? NpyBytesOfFile(input.name, *std::move(file))
                                                      : NpyBytesInArchive(input.name, *std::move(file), hints.arrays));
  return OpenNpyTable(workspace, input.name, std::move(bytes));
}

absl::StatusOr<int64_t> Table::Read(int64_t most, Targets targets) {
  if (empty()) return 0;
  if (targets.values == nullptr) {
    targets.value_columns = {};
  } else if (targets.value_columns.empty()) {
    all_columns_.resize(columns_);
    std::iota(all_columns_.begin(), all_columns_.end(), 0);
    targets.value_columns = all_columns_;
  }
  return ReadRows(most, targets);
}

std::optional<double> ParseValue(std::string_view cell) {
  double value = 0;
  if (ParseWhole(cell, value)) return value;
  if (absl::StrContains(cell, ',') && ParseWhole(absl::StrReplaceAll(cell, {{",", "."}}), value)) return value;
  if (absl::EqualsIgnoreCase(cell, "true")) return 1;
  if (absl::EqualsIgnoreCase(cell, "false")) return 0;
  return std::nullopt;
}

std::optional<int64_t> ParseId(std::string_view cell, bool& is_unsigned) {
  if (uint64_t bits = 0; ParseWhole(cell, bits)) {
    is_unsigned |= static_cast<int64_t>(bits) < 0;
    return static_cast<int64_t>(bits);
  }
  if (int64_t id = 0; ParseWhole(cell, id)) return id;
  const std::optional<double> value = absl::StrContains(cell, ',') ? std::nullopt : ParseValue(cell);
  return value ? ExactId(*value, std::numeric_limits<double>::digits) : std::nullopt;
}

absl::Status NotAnIntegerId(std::string_view place, std::string_view cell) {
  return BadInput(place, ": ", Quoted(cell), " is not a whole number of at most 64 bits, as the nodes' ids are. ",
                  "If yours are text, give them with `node_ids` or `id_column`");
}

std::string FormatId(int64_t id, bool is_unsigned) {
  return is_unsigned ? absl::StrCat(static_cast<uint64_t>(id)) : absl::StrCat(id);
}

std::optional<int64_t> ExactId(double value, int digits) {
  if (value != std::trunc(value) || std::abs(value) >= static_cast<double>(int64_t{1} << digits)) return std::nullopt;
  return static_cast<int64_t>(value);
}

}  // namespace orrery::gnn
