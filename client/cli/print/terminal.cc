#include "client/cli/print/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/os/file.h"
#include "base/os/identity.h"

namespace orrery::cli {
namespace {

constexpr std::string_view kClearLine = "\r\x1b[K";

void WriteToStderr(std::string_view text) { WriteAll(STDERR_FILENO, text, "stderr").IgnoreError(); }

size_t Width(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

void Print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

absl::Status FlushOutput() {
  return std::fflush(stdout) == 0 && std::ferror(stdout) == 0 ? absl::OkStatus() : SystemError("write", "the output");
}

void Say(std::string_view label, std::string_view message) {
  WriteToStderr(absl::StrCat(label, ": ", Printable(message), "\n"));
}

std::string Printable(std::string_view text) {
  std::string safe(text);
  std::ranges::replace_if(safe, [](char c) { return c != '\n' && absl::ascii_iscntrl(c); }, '?');
  return safe;
}

std::string Table(std::string_view alignment, const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(alignment.size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - Width(row[i]), ' ');
      absl::StrAppend(&line, "  ", alignment[i] == 'r' ? padding + row[i] : row[i] + padding);
    }
    absl::StrAppend(&table, absl::StrReplaceAll(absl::StripTrailingAsciiWhitespace(line), {{"\n", " "}}), "\n");
  }
  return table;
}

ProgressLine::ProgressLine() {
  if (isatty(STDERR_FILENO) == 0 || Environment("TERM") == "dumb") return;
  painter_ = std::jthread([this](const std::stop_token& stop) { KeepDrawing(stop); });
}

void ProgressLine::Show(std::string_view stage, double fraction) {
  const std::scoped_lock lock(mutex_);
  stage_ = stage;
  fraction_ = std::clamp(fraction, 0.0, 1.0);
}

void ProgressLine::KeepDrawing(const std::stop_token& stop) {
  constexpr int kBarWidth = 20;
  const auto start = std::chrono::steady_clock::now();
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex_);
  bool shown = false;
  while (!stopped.wait_for(lock, stop, std::chrono::milliseconds(100), [&] { return stop.stop_requested(); })) {
    if (stage_.empty()) continue;
    const double elapsed_s = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    std::string line = absl::StrFormat("[%-*s] %3.0f%% %4.0f s  %s", kBarWidth,
                                       std::string(static_cast<size_t>(fraction_ * kBarWidth), '#'), 100 * fraction_,
                                       elapsed_s, Printable(stage_));
    // A line that wraps cannot be rewritten.
    if (winsize size{}; ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
      line.resize(std::min<size_t>(line.size(), size.ws_col - 1));
    }
    WriteToStderr(absl::StrCat(kClearLine, line));
    shown = true;
  }
  if (shown) WriteToStderr(kClearLine);
}

}  // namespace orrery::cli
