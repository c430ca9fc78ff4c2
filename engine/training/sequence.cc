#include "engine/training/sequence.h"

#include <span>
#include <utility>

namespace orrery::training {

void Sequence::Add(Piece piece) {
  if (piece.joins || piece.is_collective()) {
    if (piece.stream != Stream::kMain) owed_ += piece.toll;
    return pieces.push_back(piece);
  }
  if (piece.activity != Activity::kHost) {
    piece.duration += owed_;
    piece.toll += std::exchange(owed_, 0);
  }
  if (pieces.empty() || pieces.back().name != piece.name) return pieces.push_back(piece);
  pieces.back().duration += piece.duration;
  pieces.back().toll += piece.toll;
}

Nanos Sequence::Walk(absl::FunctionRef<void(Activity, Nanos)> spend) const {
  std::array<Nanos, kStreamCount> ends{};
  std::array<Activity, kStreamCount> last{};
  Nanos& now = ends[0];
  const auto join = [&](size_t stream) {
    if (ends[stream] > now) spend(last[stream], ends[stream] - std::exchange(now, ends[stream]));
  };
  for (const Piece& piece : pieces) {
    const auto stream = static_cast<size_t>(piece.stream);
    if (piece.joins) {
      join(stream);
      continue;
    }
    ends[stream] = std::max(ends[stream], now) + piece.duration;
    last[stream] = piece.activity;
    if (piece.stream != Stream::kMain) continue;
    const Nanos lost = piece.is_collective() ? 0 : piece.toll;
    spend(piece.activity, piece.duration - lost);
    spend(Activity::kSharing, lost);
  }
  for (size_t stream = 1; stream < kStreamCount; ++stream) join(stream);
  return now;
}

Sequence Paired(const Sequence& forward, const Sequence& backward) {
  Sequence both;
  both.launch = forward.launch + backward.launch;
  std::array<std::span<const Piece>, 2> left = {backward.pieces, forward.pieces};
  for (size_t turn = 0; !left[0].empty() || !left[1].empty(); turn = 1 - turn) {
    std::span<const Piece>& own = left[turn];
    for (; !own.empty() && own.front().activity != Activity::kExpert; own = own.subspan(1)) both.Add(own.front());
    both.Add(Join(Stream::kExpert));
    if (own.empty()) continue;
    Piece exchange = own.front();
    exchange.stream = Stream::kExpert;
    both.Add(exchange);
    own = own.subspan(1);
  }
  return both;
}

}  // namespace orrery::training
