#pragma once

#include <functional>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/units.h"

namespace orrery {

// Gives the next piece of a file, which is valid until the next call. Only at the end is it empty.
using ByteSource = std::function<absl::StatusOr<std::string_view>()>;

// Small enough to stay in a processor's cache from one stage of reading to the next.
inline constexpr size_t kSourcePiece = 256 * kKiB;

// `bytes` must outlive the source.
inline ByteSource PiecesOf(std::string_view bytes, size_t piece_size = kSourcePiece) {
  return [bytes, piece_size]() mutable {
    const std::string_view piece = bytes.substr(0, piece_size);
    bytes.remove_prefix(piece.size());
    return piece;
  };
}

}  // namespace orrery
