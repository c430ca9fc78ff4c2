#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/input/byte_source.h"
#include "base/units.h"

struct z_stream_s;  // NOLINT(readability-identifier-naming)

namespace orrery {

// The third byte, deflate's number, tells gzip from a Chakra file whose first record has 31 bytes.
inline bool IsGzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b\x08"); }

// How far a file may unpack, so that a small one cannot stand for a vast one.
struct UnpackLimit {
  static UnpackLimit Fixed(Bytes bytes);
  // `ratio` times the packed size, but at least 256 MiB.
  static UnpackLimit Ratio(int ratio, Bytes packed_size);

  Bytes bytes;
  std::string text;  // for the error
};

// Unpacks one or more gzip members, which zeros may pad. Not thread-safe.
class GzipStream {
 public:
  GzipStream(ByteSource packed, UnpackLimit limit);
  ~GzipStream();

  // Returns how much of `out` it filled, which is 0 only at the end. A file that is cut short gives all that it holds
  // before the error. The caller puts the file's name before an error.
  absl::StatusOr<size_t> Read(std::span<char> out);

  Bytes packed_bytes_read() const { return fetched_ - std::ssize(input_); }

 private:
  // False if the packed bytes have run out.
  absl::StatusOr<bool> Fetch();

  ByteSource packed_;
  UnpackLimit limit_;
  std::unique_ptr<z_stream_s> zlib_;
  bool started_;
  std::string_view input_;
  bool in_member_ = false;
  Bytes fetched_ = 0;
  Bytes produced_ = 0;
};

// The same stream as a source, whose errors start with `name`.
ByteSource Gunzipped(std::string name, ByteSource packed, UnpackLimit limit);

// A whole file at once.
absl::StatusOr<std::string> Gunzip(std::string_view packed, Bytes limit);

}  // namespace orrery
