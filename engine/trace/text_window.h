#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/input/gzip.h"
#include "engine/core/job_context.h"

namespace orrery::trace {

// The unread part of a plain or gzipped file, a few megabytes at a time, so that a file of any size takes little
// memory. Not thread-safe.
class TextWindow {
 public:
  static constexpr size_t kStep = 4 * kMiB;

  // `content` must outlive the window.
  explicit TextWindow(const FileContent& content);

  // Valid until Extend().
  std::string_view text() const { return text_; }
  void ConsumeUpTo(const char* position) { text_ = {position, text_.data() + text_.size()}; }

  // Adds to the end of the text. False at the end of the file.
  absl::StatusOr<bool> Extend();

  // How many bytes of text lie before its start, or before a position in it.
  uint64_t offset() const { return produced_ - text_.size(); }
  uint64_t OffsetOf(const char* position) const { return produced_ - (text_.data() + text_.size() - position); }

  double fraction_read() const;

 private:
  absl::StatusOr<size_t> Inflate();

  const FileContent& content_;
  std::string_view source_;
  size_t source_read_ = 0;
  std::optional<GzipStream> gzip_;
  std::string unpacked_;
  std::string_view text_;
  uint64_t produced_ = 0;
};

}  // namespace orrery::trace
