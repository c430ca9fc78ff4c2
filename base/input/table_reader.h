// Reads the rows of CSV and its relatives, as people and spreadsheets save them, in bounded memory.
//
// The bytes are decoded as by DecodeText(). The separator is DetectSeparator()'s, unless a first line "sep=;" names
// it. Cells may be quoted and are trimmed. Blank rows, comments and empty cells at the end of a row are dropped.
#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "base/input/byte_source.h"
#include "base/text.h"

namespace orrery {

// Whichever of tab, semicolon, bar and comma splits the most lines, or else a space, which stands for any run of spaces
// and tabs.
char DetectSeparator(std::string_view text);

// Not thread-safe.
class TableReader {
 public:
  // A line that starts with one of `comment_marks` is a comment. Errors start with `name`.
  TableReader(std::string name, ByteSource source, std::string_view comment_marks = "#");

  // Makes a line that starts like a comment a row, if `is_row` says so.
  void KeepCommentsIf(std::function<bool(std::string_view line)> is_row) { is_row_ = std::move(is_row); }

  // Moves to the next row. False at the end, or after an error.
  bool Next();
  const absl::Status& status() const { return status_; }

  // These describe the present row. Views are valid until the reader moves or splits again.
  std::span<const std::string_view> cells() const { return cells_; }
  size_t written_cells() const { return written_cells_; }  // with the empty ones at the end
  std::string_view text() const { return row_; }
  int64_t line() const { return line_; }  // from 1
  std::string Place() const;              // such as "runs.csv:12"

  // Whether the row, or the one with an open quote that stopped the reader, is on a last line without a line end.
  bool lacks_line_end() const { return lacks_line_end_ && begin_ == buffer_.size(); }

  // The file's first lines, until the first call of Next().
  std::string_view preview() const { return buffer_; }

  char separator() const { return separator_; }
  // Splits the present row again, and all later ones, at another separator.
  void SetSeparator(char separator);

 private:
  bool Fill();
  bool IsComment(std::string_view text) const;
  size_t Split(std::string_view lines);
  std::string_view Unquote(std::string_view cell);

  std::string name_;
  ByteSource source_;
  std::string comment_marks_;
  std::function<bool(std::string_view)> is_row_;
  TextDecoder decoder_;
  absl::Status status_;

  std::string buffer_;
  size_t begin_ = 0;      // of the unread text
  size_t lines_end_ = 0;  // after the last line end
  bool ended_ = false;
  bool lacks_line_end_ = false;

  char separator_ = ',';
  std::array<bool, 256> ends_cell_ = {};
  std::array<bool, 256> is_padding_ = {};

  std::string_view row_;
  int64_t line_ = 0;
  int64_t next_line_ = 1;
  bool has_quotes_ = false;
  std::vector<std::string_view> cells_;
  size_t written_cells_ = 0;
  std::list<std::string> unquoted_;  // the cells that are no run of the buffer
};

}  // namespace orrery
