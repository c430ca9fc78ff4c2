#include "engine/cluster/workload/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>

#include "base/status.h"

namespace orrery::cluster {

absl::StatusOr<std::string> Gunzip(std::string_view packed, Bytes limit) {
  constexpr int kGzipWindowBits = 16 + MAX_WBITS;
  constexpr size_t kStep = 256 * kKiB;
  z_stream stream{};
  if (inflateInit2(&stream, kGzipWindowBits) != Z_OK) return absl::InternalError("zlib did not start");
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> closer(&stream, inflateEnd);

  std::string plain;
  while (true) {
    const size_t offered = std::min(packed.size(), kStep);
    plain.resize(plain.size() + kStep);
    stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
    stream.avail_in = offered;
    stream.next_out = reinterpret_cast<Bytef*>(plain.data() + plain.size() - kStep);
    stream.avail_out = kStep;
    const int outcome = inflate(&stream, Z_NO_FLUSH);
    packed.remove_prefix(offered - stream.avail_in);
    plain.resize(plain.size() - stream.avail_out);

    if (std::ssize(plain) > limit) {
      return OverLimit("unpacks to more than ", FormatBytes(limit), "; unpack it first");
    }
    if (outcome == Z_STREAM_END) {
      if (packed.find_first_not_of('\0') == std::string_view::npos) return plain;
      inflateReset(&stream);
    } else if (outcome != Z_OK) {
      return BadInput("the gzip data is ", outcome == Z_BUF_ERROR ? "cut short" : "damaged");
    }
  }
}

}  // namespace orrery::cluster
