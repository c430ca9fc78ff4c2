#include "engine/trace/text_window.h"

#include <algorithm>
#include <cstring>

#include "base/status.h"

namespace orrery::trace {

TextWindow::TextWindow(const FileContent& content)
    : content_(content), source_(content.bytes()), text_(source_.substr(0, 0)) {
  // Real traces unpack to some 20 times their size.
  constexpr int kHighestRatio = 100;
  if (IsGzip(source_)) gzip_.emplace(PiecesOf(source_), UnpackLimit::Ratio(kHighestRatio, std::ssize(source_)));
}

absl::StatusOr<bool> TextWindow::Extend() {
  size_t added = 0;
  if (gzip_) {
    ASSIGN_OR_RETURN(added, Inflate());
  } else {
    added = std::min(kStep, source_.size() - source_read_);
    source_read_ += added;
    text_ = {text_.data(), text_.size() + added};
  }
  produced_ += added;
  content_.Release(gzip_ ? source_read_ : source_read_ - text_.size());
  return added > 0;
}

absl::StatusOr<size_t> TextWindow::Inflate() {
  const size_t kept = text_.size();
  if (kept > 0) std::memmove(unpacked_.data(), text_.data(), kept);
  if (unpacked_.size() < kept + kStep) unpacked_.resize(kept + kStep);
  ASSIGN_OR_RETURN(const size_t added, gzip_->Read(std::span(unpacked_).subspan(kept, kStep)));
  source_read_ = gzip_->packed_bytes_read();
  text_ = {unpacked_.data(), kept + added};
  return added;
}

double TextWindow::fraction_read() const {
  return source_.empty() ? 1 : static_cast<double>(source_read_) / static_cast<double>(source_.size());
}

}  // namespace orrery::trace
