// What the user sees. Results go to stdout; all else goes to stderr.
#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/status.h"

namespace orrery::cli {

void Print(std::string_view text);

// Fails if stdout could not take all that was printed, as on a full disk.
absl::Status FlushOutput();

// Writes "`label`: `message`" to stderr. Labels are "note", "warning" and "error".
void Say(std::string_view label, std::string_view message);

// Replaces control characters other than line ends, so that text from a file cannot steer the terminal.
std::string Printable(std::string_view text);

// Aligned columns, indented. `alignment` has an 'l' or an 'r' for each column.
std::string Table(std::string_view alignment, const std::vector<std::vector<std::string>>& rows);

// One line on stderr that rewrites itself and is gone at the end. It shows nothing unless stderr is a terminal,
// nor for work that is over in a blink.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;

  void Show(std::string_view stage, double fraction);

 private:
  void KeepDrawing(const std::stop_token& stop);

  std::mutex mutex_;
  std::string stage_;
  double fraction_ = 0;
  std::jthread painter_;
};

}  // namespace orrery::cli
