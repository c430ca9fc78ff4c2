#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/input/gzip.h"
#include "base/input/table_reader.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/gnn/io/table_forms.h"

namespace orrery::gnn {
namespace {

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

ByteSource OnlyText(const std::string& name, ByteSource source) {
  return [name, source = std::move(source), first = true]() mutable -> absl::StatusOr<std::string_view> {
    ASSIGN_OR_RETURN(const std::string_view piece, source());
    if (std::exchange(first, false)) RETURN_IF_ERROR(RefuseOtherFormats(name, piece));
    return piece;
  };
}

using Cells = std::span<const std::string_view>;

bool IsNumber(std::string_view cell) { return ParseValue(cell).has_value(); }

bool IsLetter(char c) { return absl::ascii_isalpha(c) || !absl::ascii_isascii(c); }
bool IsWord(std::string_view cell) { return std::ranges::any_of(cell, IsLetter) && !IsNumber(cell); }

// pandas heads unnamed columns 0, 1, 2 and so on.
bool AreColumnNumbers(Cells cells) {
  for (size_t column = 0; column < cells.size(); ++column) {
    if (cells[column] != absl::StrCat(column)) return false;
  }
  return true;
}

// "52,000" is 52 where commas are decimal marks, and "52.000" is not. Only a file's other numbers tell which it uses.
class DecimalMarks {
 public:
  // Says whether the number is the first with its mark that could be read in both ways.
  bool See(std::string_view number) {
    const size_t at = std::ranges::find_if(number, [](char c) { return c == ',' || c == '.'; }) - number.begin();
    if (at == number.size()) return false;
    Mark& mark = number[at] == ',' ? comma_ : point_;
    const size_t start = number[0] == '-' || number[0] == '+' ? 1 : 0;
    const bool could_group = at > start && at <= start + 3 && number[start] != '0' && number.size() == at + 4 &&
                             std::ranges::all_of(number.substr(at + 1), absl::ascii_isdigit);
    mark.is_decimal |= !could_group;
    return could_group && mark.doubtful.empty();
  }

  void Doubt(std::string_view number, const std::string& place) {
    (absl::StrContains(number, ',') ? comma_ : point_).doubtful = absl::StrCat(place, ": ", Quoted(number));
  }

  // At the end of the file.
  absl::Status Check() const {
    const bool bad_comma = !comma_.doubtful.empty() && (!comma_.is_decimal || point_.is_decimal);
    const bool bad_point = !point_.doubtful.empty() && comma_.is_decimal;
    if (!bad_comma && !bad_point) return absl::OkStatus();
    return BadInput((bad_comma ? comma_ : point_).doubtful, " could have a thousands mark or a decimal mark; ",
                    "save numbers without thousands marks, and with decimal points");
  }

 private:
  struct Mark {
    bool is_decimal = false;
    std::string doubtful;  // The first such number, with its place.
  };
  Mark comma_;
  Mark point_;
};

class TextRows final : public Table {
 public:
  TextRows(const std::string& name, ByteSource source, TableHints hints)
      : reader_(name, std::move(source), "#%"), hints_(std::move(hints)) {
    name_ = name;
    usual_separator_ = reader_.separator();
    reader_.KeepCommentsIf([this](std::string_view line) { return StartsWithMarkedId(line); });
  }

  // Stops on the first row of data.
  absl::Status ReadHeader() {
    const std::string preview(reader_.preview());
    int titles = 0;
    std::string numbered_title;  // Its place.
    while (reader_.Next()) {
      const std::string_view line = reader_.text();
      // Headers are often written by hand, with another separator than the rows have.
      SplitAt(SeparatorOf(line));
      if (header_.empty() && numbered_title.empty() && IsNumberedTitle(line) && !IsHintedRow(cells_, false)) {
        numbered_title = Here();
        continue;
      }
      if (cells_.empty() || IsQuotedComment()) continue;
      if (reader_.separator() == '\t' && line.starts_with('\t') && !header_.empty()) SplitAt(' ');
      if (cells_.empty()) continue;
      if (!numbered_title.empty() && header_.empty() && IsNumber(cells_[0]) && cells_.size() > 1 &&
          !IsNumber(cells_[1])) {
        return BadInput(numbered_title,
                        ": this line could be a title or a row; start a title with '#', or add a header");
      }
      if (header_.size() != cells_.size() && AreColumnNumbers(cells_) && !IsHintedRow(cells_, false)) {
        // A short run could well be an edge and its weight.
        if (cells_.size() <= 3 && !RowsDifferFromColumnNumbers(preview)) {
          if (reader_.separator() != ' ' || cells_.size() == 1) numbered_row_ = Here();
          return StartData();
        }
      } else if (IsNumber(cells_[0]) || IsRowWithText(cells_, reader_.separator())) {
        return StartData();
      }
      if (++titles > kMostTitleLines) break;
      if (header_separator_ == ' ' || header_.size() < 2 || !HasKnownHeading(header_) || HasKnownHeading(cells_)) {
        TakeHeader(line);
      } else if (cells_.size() == header_.size()) {  // Such as units.
        doubt_ = absl::StrCat(Here(), ": ", Quoted(line), " was taken as a heading, not as data");
      } else {
        return BadInput(Here(), ": this row has ", cells_.size(), " values, but the header has ", header_.size());
      }
    }
    RETURN_IF_ERROR(reader_.status());
    if (titles > 1 && (titles > 2 || header_.size() > 1 || hints_.is_row)) {
      return BadInput(name_, ": no line near its start begins with a number or a known id. If your ids are text, ",
                      "give them with `node_ids` or `id_column`");
    }
    header_.clear();
    return absl::OkStatus();
  }

  std::string Place(int64_t row) const override { return absl::StrCat(name_, ":", line_numbers_[row]); }

 private:
  absl::StatusOr<int64_t> ReadRows(int64_t most, const Targets& targets) override {
    line_numbers_.clear();
    size_t ids = 0;
    float* value = targets.values;
    while (std::ssize(line_numbers_) < most && (std::exchange(row_waiting_, false) || NextRow())) {
      line_numbers_.push_back(reader_.line());
      if (std::ssize(cells_) != columns_) {
        return BadInput(Here(), ": this row has ", cells_.size(), " values, but the first has ", columns_);
      }
      for (const int column : targets.id_columns) {
        if (targets.text_ids != nullptr) {
          targets.text_ids[ids++] = cells_[column];
        } else if (const std::optional<int64_t> id = ParseId(cells_[column], unsigned_ids_)) {
          targets.ids[ids++] = *id;
        } else {
          return NotAnIntegerId(Here(), cells_[column]);
        }
      }
      for (const int column : targets.value_columns) {
        const std::string_view cell = cells_[column];
        const std::optional<double> number = ParseValue(cell);
        if (!number) return BadInput(Here(), ": ", Quoted(cell), " in column ", column + 1, " is not a number");
        if (marks_.See(cell)) marks_.Doubt(cell, Here());
        *value++ = static_cast<float>(*number);
      }
    }
    RETURN_IF_ERROR(reader_.status());
    if (std::ssize(line_numbers_) < most) RETURN_IF_ERROR(marks_.Check());
    return std::ssize(line_numbers_);
  }

  // A spreadsheet quotes a comment that holds the separator.
  bool IsQuotedComment() const {
    return reader_.text().starts_with("\"# ") || reader_.text().starts_with("\"% ") ||
           reader_.text().starts_with("\"#\"");
  }

  // Such as a hashtag, which only the shape of its line tells from a comment.
  bool StartsWithMarkedId(std::string_view line) const {
    if (line.size() < 2 || !IsLetter(line[1])) return false;
    const char separator = columns_ > 0 ? reader_.separator() : SeparatorOf(line);
    const std::vector<std::string_view> cells = absl::StrSplit(line, separator);
    if (has_words_ && absl::StrContains(line, '"')) return true;  // Its cells are not as they are split here.
    if (columns_ == 0) return IsRowWithText(cells, separator);
    return std::ssize(cells) == columns_ &&
           (has_words_ || IsHintedRow(cells, false) || (separator != ' ' && IsNumber(cells.back())));
  }

  bool HasKnownHeading(const auto& cells) const {
    return hints_.is_heading &&
           std::ranges::any_of(cells, [&](std::string_view cell) { return !cell.empty() && hints_.is_heading(cell); });
  }

  bool IsHintedRow(Cells cells, bool below_header) const {
    return hints_.is_row && !cells.empty() && hints_.is_row(cells, below_header);
  }

  bool IsRowWithText(Cells cells, char separator) const {
    const bool as_wide = header_.size() == cells.size();
    const bool below_header = as_wide && (separator == header_separator_ || cells.size() == 1);
    if (as_wide && cells.size() > 1 && IsNumber(cells.back())) return true;
    return (below_header && std::ranges::any_of(cells, IsNumber)) || IsHintedRow(cells, below_header);
  }

  // Whatever wrote a word or "31.0" in a later row would not have written this one as "0,1,2".
  bool RowsDifferFromColumnNumbers(std::string_view preview) const {
    if (reader_.separator() == ' ' && cells_.size() > 1) return false;
    int64_t number = 0;
    for (const std::string_view line : absl::StrSplit(preview.substr(0, preview.rfind('\n')), '\n')) {
      if (++number <= reader_.line() || line.find_first_of("#%\"") != std::string_view::npos) continue;
      for (const std::string_view cell : absl::StrSplit(line, reader_.separator())) {
        if (cell.ends_with(".0") || (hints_.is_row && IsWord(cell))) return true;
      }
    }
    return false;
  }

  std::string Here() const { return reader_.Place(); }

  char SeparatorOf(std::string_view line) const {
    if (usual_separator_ != ' ' && absl::StrContains(line, usual_separator_)) return usual_separator_;
    const char separator = DetectSeparator(absl::StripPrefix(line, "#"));
    return separator == ' ' && hints_.one_column && std::ranges::any_of(line, IsLetter) ? '\t' : separator;
  }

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

  void TakeHeader(std::string_view line) {
    header_.assign(cells_.begin(), cells_.end());
    header_separator_ = reader_.separator();
    header_line_ = reader_.line();
    // A damaged first row must not vanish in silence.
    const bool from_pandas = AreColumnNumbers(cells_) || (cells_.size() > 2 && AreColumnNumbers(cells_.subspan(1))) ||
                             (cells_.size() > 1 && cells_[0].empty() && cells_[1] == "0");
    if (!from_pandas && std::ranges::any_of(cells_, IsNumber)) {
      doubt_ = absl::StrCat(Here(), ": ", Quoted(line), " was taken as a heading, not as data");
    }
  }

  absl::Status StartData() {
    // Among numbers, tabs and spaces are alike. A word may have spaces in it.
    has_words_ = std::ranges::any_of(cells_, IsWord);
    if (reader_.separator() == '\t' && !has_words_) SplitAt(' ');
    columns_ = std::ssize(cells_);
    if (header_.size() > 1 && header_.size() < cells_.size() && header_separator_ == ',' &&
        reader_.separator() == ',' && header_line_ + 1 == reader_.line()) {
      return BadInput(Here(), ": this row has ", cells_.size(), " values, but the header above it has ", header_.size(),
                      ". Does a number have a comma in it? Start a title with '#'");
    }
    if (header_.size() != cells_.size()) header_.clear();
    row_waiting_ = true;
    return absl::OkStatus();
  }

  TableReader reader_;
  const TableHints hints_;
  Cells cells_;
  char usual_separator_ = 0;
  char header_separator_ = 0;
  int64_t header_line_ = 0;
  bool has_words_ = false;  // In the first row.
  bool row_waiting_ = false;
  DecimalMarks marks_;
  std::vector<int64_t> line_numbers_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Table>> OpenTextTable(Workspace& workspace, const std::string& name, UniqueFd file,
                                                     bool gzipped, const TableHints& hints) {
  struct stat info = {};
  if (fstat(file.get(), &info) != 0) return SystemError("read", name);
  ByteSource source = PiecesOfFile(workspace, name, std::move(file));
  if (gzipped) source = Gunzipped(name, std::move(source), UnpackLimit::Ratio(kHighestUnpackRatio, info.st_size));
  auto table = std::make_unique<TextRows>(name, OnlyText(name, std::move(source)), hints);
  RETURN_IF_ERROR(table->ReadHeader());
  return table;
}

}  // namespace orrery::gnn
