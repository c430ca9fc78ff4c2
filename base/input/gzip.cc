#include "base/input/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace orrery {

UnpackLimit UnpackLimit::Fixed(Bytes bytes) { return {bytes, FormatBytes(bytes)}; }

UnpackLimit UnpackLimit::Ratio(int ratio, Bytes packed_size) {
  return {std::max(256 * kMiB, ratio * packed_size), absl::StrCat(ratio, " times its size")};
}

GzipStream::GzipStream(ByteSource packed, UnpackLimit limit)
    : packed_(std::move(packed)),
      limit_(std::move(limit)),
      zlib_(std::make_unique<z_stream>()),
      started_(inflateInit2(zlib_.get(), 16 + MAX_WBITS) == Z_OK) {}  // 16 asks for gzip's header and checksum

GzipStream::~GzipStream() { inflateEnd(zlib_.get()); }

absl::StatusOr<bool> GzipStream::Fetch() {
  while (true) {
    if (!in_member_) input_.remove_prefix(std::min(input_.find_first_not_of('\0'), input_.size()));
    if (!input_.empty()) return true;
    ASSIGN_OR_RETURN(input_, packed_());
    if (input_.empty()) return false;
    fetched_ += std::ssize(input_);
  }
}

absl::StatusOr<size_t> GzipStream::Read(std::span<char> out) {
  zlib_->next_out = reinterpret_cast<Bytef*>(out.data());
  zlib_->avail_out = out.size();
  while (zlib_->avail_out > 0) {
    ASSIGN_OR_RETURN(const bool more, Fetch());
    if (!more && !in_member_) break;
    zlib_->next_in = reinterpret_cast<const Bytef*>(input_.data());
    zlib_->avail_in = input_.size();
    const int outcome = started_ ? inflate(zlib_.get(), Z_NO_FLUSH) : Z_MEM_ERROR;
    input_.remove_prefix(input_.size() - zlib_->avail_in);
    in_member_ = outcome != Z_STREAM_END;
    if (outcome == Z_STREAM_END) {
      inflateReset(zlib_.get());
    } else if (outcome == Z_BUF_ERROR) {
      if (zlib_->avail_out < out.size()) break;
      return BadInput("the gzip data is cut short; copy the file again");
    } else if (outcome == Z_MEM_ERROR) {
      return Shortage("there is too little memory to unpack gzip data");
    } else if (outcome != Z_OK) {
      return BadInput("the gzip data is damaged near byte ", packed_bytes_read(), "; copy the file again");
    }
  }
  const size_t count = out.size() - zlib_->avail_out;
  produced_ += static_cast<Bytes>(count);
  if (produced_ > limit_.bytes) return OverLimit("unpacks to more than ", limit_.text, "; unpack it first");
  return count;
}

ByteSource Gunzipped(std::string name, ByteSource packed, UnpackLimit limit) {
  return [name = std::move(name), stream = std::make_shared<GzipStream>(std::move(packed), std::move(limit)),
          piece = std::string(kSourcePiece, '\0')]() mutable -> absl::StatusOr<std::string_view> {
    ASSIGN_OR_RETURN(const size_t count, At(name, stream->Read(piece)));
    return std::string_view(piece.data(), count);
  };
}

absl::StatusOr<std::string> Gunzip(std::string_view packed, Bytes limit) {
  GzipStream stream(PiecesOf(packed), UnpackLimit::Fixed(limit));
  std::string plain;
  while (true) {
    const size_t kept = plain.size();
    plain.resize(kept + kSourcePiece);
    ASSIGN_OR_RETURN(const size_t count, stream.Read(std::span(plain).subspan(kept)));
    plain.resize(kept + count);
    if (count == 0) return plain;
  }
}

}  // namespace orrery
