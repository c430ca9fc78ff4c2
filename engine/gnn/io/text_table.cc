#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/input/gzip.h"
#include "base/input/table_reader.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/gnn/io/array.h"
#include "engine/gnn/io/table.h"

namespace orrery::gnn {
namespace {

constexpr int kHighestRatio = 200;
constexpr int kMostTitleLines = 20;

// The file is not mapped, because its pages would count against the budget.
ByteSource PiecesOfFile(Workspace& workspace, const std::string& name, UniqueFd file) {
  return [&workspace, name, file = std::make_shared<UniqueFd>(std::move(file)),
          piece = std::string(kSourcePiece, '\0')]() mutable -> absl::StatusOr<std::string_view> {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file->get(), piece.data(), piece.size()));
    if (count < 0) return SystemError("read", name);
    workspace.read_bytes += count;
    return std::string_view(piece.data(), count);
  };
}

template <typename T>
bool ParseWhole(std::string_view cell, T& value) {
  if (cell.starts_with('+')) cell.remove_prefix(1);
  const auto [end, error] = std::from_chars(cell.begin(), cell.end(), value);
  return error == std::errc() && end == cell.end();
}

std::optional<double> ParseValue(std::string_view cell) {
  double value = 0;
  if (ParseWhole(cell, value) || ParseWhole(absl::StrReplaceAll(cell, {{",", "."}}), value)) return value;
  if (absl::EqualsIgnoreCase(cell, "true")) return 1;
  if (absl::EqualsIgnoreCase(cell, "false")) return 0;
  return std::nullopt;
}

class TextRows final : public Table {
 public:
  TextRows(const std::string& name, ByteSource source) : reader_(name, std::move(source), "#%") { name_ = name; }

  // Stops on the first line that starts with a number, or that ends with one below a header of its own width.
  absl::Status ReadHeader() {
    if (absl::StartsWithIgnoreCase(reader_.preview(), "%%MatrixMarket")) {
      return BadInput(name_, " is a Matrix Market file, which is not supported; list one edge a line");
    }
    int titles = 0;
    std::string numbered_title;  // Its place.
    while (reader_.Next()) {
      const std::string_view line = reader_.text();
      if (header_.empty() && numbered_title.empty() && IsNumberedTitle(line)) {
        numbered_title = Here();
        continue;
      }
      // Headers are often written by hand, with another separator than the rows have.
      SplitAt(DetectSeparator(line));
      if (cells_.empty() || IsQuotedComment()) continue;
      if (reader_.separator() == '\t' && line.starts_with('\t') && !header_.empty()) SplitAt(' ');
      if (cells_.empty()) continue;
      if (!numbered_title.empty() && header_.empty() && ParseValue(cells_[0]) && cells_.size() > 1 &&
          !ParseValue(cells_[1])) {
        return BadInput(numbered_title,
                        ": this line could be a title or a row; start a title with '#', or add a header");
      }
      if (ParseValue(cells_[0]) && !(header_.empty() && IsColumnNumbers())) return StartData();
      if (header_.size() == cells_.size() && cells_.size() > 1 && ParseValue(cells_.back())) return StartData();
      if (++titles > kMostTitleLines) break;
      TakeHeader(line);
    }
    RETURN_IF_ERROR(reader_.status());
    if (titles > 2) return BadInput(name_, ": no line near its start begins with a number; ids must be integers");
    header_.clear();
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Read(int64_t most, const Targets& targets) override {
    line_numbers_.clear();
    int64_t* id = targets.ids;
    float* value = targets.values;
    while (std::ssize(line_numbers_) < most && (std::exchange(row_waiting_, false) || NextRow())) {
      line_numbers_.push_back(reader_.line());
      if (std::ssize(cells_) != columns_) {
        return BadInput(Here(), ": this row has ", cells_.size(), " values, but the first has ", columns_);
      }
      for (const int column : targets.id_columns) {
        if (!ParseId(cells_[column], *id++)) {
          return BadInput(Here(), ": ", Quoted(cells_[column]), " is not a whole number of at most 64 bits");
        }
      }
      for (int64_t column = targets.first_value_column; value != nullptr && column < columns_; ++column) {
        const std::optional<double> number = ParseValue(cells_[column]);
        if (!number)
          return BadInput(Here(), ": ", Quoted(cells_[column]), " in column ", column + 1, " is not a number");
        *value++ = static_cast<float>(*number);
      }
    }
    RETURN_IF_ERROR(reader_.status());
    return std::ssize(line_numbers_);
  }

  std::string Place(int64_t row) const override { return absl::StrCat(name_, ":", line_numbers_[row]); }

 private:
  // A spreadsheet quotes a comment that holds the separator.
  bool IsQuotedComment() const {
    return reader_.text().starts_with("\"# ") || reader_.text().starts_with("\"% ") ||
           reader_.text().starts_with("\"#\"");
  }

  std::string Here() const { return reader_.Place(); }

  void SplitAt(char separator) {
    reader_.SetSeparator(separator);
    cells_ = reader_.cells();
  }

  bool NextRow() {
    while (reader_.Next()) {
      cells_ = reader_.cells();
      if (!IsQuotedComment()) return true;
    }
    return false;
  }

  // pandas heads unnamed columns 0, 1, 2 and so on. A shorter run could well be an edge and its weight.
  bool IsColumnNumbers() const {
    for (size_t column = 0; column < cells_.size(); ++column) {
      if (cells_[column] != absl::StrCat(column)) return false;
    }
    return cells_.size() > 3;
  }

  void TakeHeader(std::string_view line) {
    header_.clear();
    for (const std::string_view cell : cells_) {
      std::string& key = header_.emplace_back(absl::AsciiStrToLower(cell));
      std::erase_if(key, [](char c) { return !absl::ascii_isalnum(c); });
    }
    // A damaged first row must not vanish in silence.
    const auto is_number = [](std::string_view cell) { return ParseValue(cell).has_value(); };
    const bool from_pandas = cells_.size() > 1 && cells_[0].empty() && cells_[1] == "0";
    if (!from_pandas && std::ranges::any_of(cells_, is_number)) {
      doubt_ = absl::StrCat(Here(), ": ", Quoted(line), " was taken as a heading, not as data");
    }
  }

  absl::Status StartData() {
    if (reader_.separator() == '\t') SplitAt(' ');
    columns_ = std::ssize(cells_);
    if (header_.size() != cells_.size()) header_.clear();
    row_waiting_ = true;
    return absl::OkStatus();
  }

  bool ParseId(std::string_view cell, int64_t& id) {
    if (uint64_t bits = 0; ParseWhole(cell, bits)) {
      id = static_cast<int64_t>(bits);
      unsigned_ids_ |= id < 0;
      return true;
    }
    if (!ParseWhole(cell, id)) {
      // numpy.savetxt writes 12 as 1.2e+01.
      const std::optional<double> value = absl::StrContains(cell, ',') ? std::nullopt : ParseValue(cell);
      const std::optional<int64_t> exact = value ? ExactId(*value, std::numeric_limits<double>::digits) : std::nullopt;
      if (!exact) return false;
      id = *exact;
    }
    negative_ids_ |= id < 0;
    return true;
  }

  TableReader reader_;
  std::span<const std::string_view> cells_;
  bool row_waiting_ = false;
  std::vector<int64_t> line_numbers_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Table>> OpenTextTable(Workspace& workspace, const std::string& name, UniqueFd file,
                                                     bool gzipped) {
  struct stat info = {};
  if (fstat(file.get(), &info) != 0) return SystemError("read", name);
  ByteSource source = PiecesOfFile(workspace, name, std::move(file));
  if (gzipped) source = Gunzipped(name, std::move(source), UnpackLimit::Ratio(kHighestRatio, info.st_size));
  auto table = std::make_unique<TextRows>(name, std::move(source));
  RETURN_IF_ERROR(table->ReadHeader());
  return table;
}

}  // namespace orrery::gnn
