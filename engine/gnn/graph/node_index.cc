#include "engine/gnn/graph/node_index.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "engine/gnn/io/scramble.h"

namespace orrery::gnn {
namespace {

template <typename T>
std::span<const T> As(const SharedBytes& bytes) {
  return {reinterpret_cast<const T*>(bytes.view().data()), bytes.view().size() / sizeof(T)};
}

absl::StatusOr<SharedBytes> Map(const Path& path, Bytes size) {
  absl::StatusOr<SharedBytes> bytes = SharedBytes::Read(path);
  if (bytes.ok() ? std::ssize(bytes->view()) == size : IsShortage(bytes.status())) return bytes;
  return absl::DataLossError(absl::StrCat(path.native(), " is missing or damaged"));
}

}  // namespace

int64_t HashOfId(std::string_view id, uint64_t seed) {
  uint64_t hash = Scramble((seed + 1) << 32 | id.size());
  for (size_t at = 0; at < id.size(); at += sizeof hash) {
    uint64_t word = 0;
    std::memcpy(&word, &id[at], std::min(sizeof word, id.size() - at));
    hash = Scramble(hash ^ word);
  }
  return static_cast<int64_t>(hash);
}

absl::StatusOr<NodeIndex> NodeIndex::Open(const Path& folder) {
  ASSIGN_OR_RETURN(const Layout layout, Layout::Load(folder));
  NodeIndex index;
  index.unsigned_ids_ = layout.unsigned_ids;
  ASSIGN_OR_RETURN(index.slots_, Map(folder / kSlotsFile, layout.nodes * Bytes{sizeof(uint32_t)}));
  if (IsFile(folder / kIdsFile) || IsFile(folder / kIdOrderFile)) {
    ASSIGN_OR_RETURN(index.ids_, Map(folder / kIdsFile, layout.nodes * Bytes{sizeof(int64_t)}));
    ASSIGN_OR_RETURN(index.order_, Map(folder / kIdOrderFile, layout.nodes * Bytes{sizeof(uint32_t)}));
  }
  index.text_seed_ = layout.text_id_seed;
  if (index.has_text_ids()) {
    ASSIGN_OR_RETURN(index.ends_, Map(folder / kIdEndsFile, (layout.nodes + 1) * Bytes{sizeof(Bytes)}));
    ASSIGN_OR_RETURN(index.text_, Map(folder / kIdTextFile, As<Bytes>(index.ends_).back()));
  }
  return index;
}

std::optional<int64_t> NodeIndex::KeyOf(std::string_view id) const {
  if (text_seed_) return HashOfId(id, *text_seed_);
  if (uint64_t bits = 0; unsigned_ids_ && absl::SimpleAtoi(id, &bits)) return static_cast<int64_t>(bits);
  if (int64_t number = 0; !unsigned_ids_ && absl::SimpleAtoi(id, &number)) return number;
  return std::nullopt;
}

std::optional<int64_t> NodeIndex::PositionOf(std::string_view id) const {
  std::optional<int64_t> position;
  FindPositions({&id, 1}, {&position, 1});
  return position;
}

// Binary searches that take their steps together, so that their misses of the cache overlap.
void NodeIndex::FindPositions(std::span<const std::string_view> ids,
                              std::span<std::optional<int64_t>> positions) const {
  constexpr size_t kTogether = 32;
  const std::span<const int64_t> stored = As<int64_t>(ids_);
  const std::span<const uint32_t> order = As<uint32_t>(order_);
  for (size_t first = 0; first < ids.size(); first += kTogether) {
    const size_t count = std::min(kTogether, ids.size() - first);
    std::array<std::optional<int64_t>, kTogether> keys;
    for (size_t i = 0; i < count; ++i) keys[i] = KeyOf(ids[first + i]);
    std::array<size_t, kTogether> low = {};
    for (size_t size = order.size(); size > 1; size -= size / 2) {
      for (size_t i = 0; i < count; ++i) __builtin_prefetch(&stored[order[low[i] + size / 2]]);
      for (size_t i = 0; i < count; ++i) {
        low[i] += size / 2 * static_cast<size_t>(stored[order[low[i] + size / 2]] <= keys[i].value_or(0));
      }
    }
    for (size_t i = 0; i < count; ++i) {
      const int64_t position = order.empty() ? keys[i].value_or(-1) : order[low[i]];
      const bool found = position >= 0 && position < nodes() && NumberAt(position) == keys[i] &&
                         (!has_text_ids() || TextAt(position) == ids[first + i]);
      positions[first + i] = found ? std::optional(position) : std::nullopt;
    }
  }
}

TableHints NodeIndex::HintsForIdList() const {
  if (!has_text_ids()) return {};
  const auto is_row = [this](std::span<const std::string_view> cells, bool below_header) {
    return below_header || PositionOf(cells[0]).has_value();
  };
  return {.is_row = is_row, .one_column = true};
}

std::optional<int64_t> NodeIndex::PositionOfCell(std::string_view cell) const {
  if (has_text_ids()) return PositionOf(cell);
  bool is_unsigned = false;
  const std::optional<int64_t> id = ParseId(cell, is_unsigned);
  return id ? PositionOf(FormatId(*id, is_unsigned)) : std::nullopt;
}

uint32_t NodeIndex::SlotAt(int64_t position) const { return As<uint32_t>(slots_)[position]; }

std::string NodeIndex::IdAt(int64_t position) const {
  return has_text_ids() ? std::string(TextAt(position)) : FormatId(NumberAt(position), unsigned_ids_);
}

int64_t NodeIndex::NumberAt(int64_t position) const {
  return ids_.view().empty() ? position : As<int64_t>(ids_)[position];
}

std::string_view NodeIndex::TextAt(int64_t position) const {
  const std::span<const uint64_t> ends = As<uint64_t>(ends_);
  return text_.view().substr(std::min(ends[position], text_.view().size()), ends[position + 1] - ends[position]);
}

int PredictedClass(std::span<const float> scores, float threshold) {
  if (scores.size() == 1) return scores[0] > threshold ? 1 : 0;
  // Two simple loops: max_element's one waits for a load at every step.
  float highest = scores[0];
  for (const float score : scores) highest = std::max(highest, score);
  return static_cast<int>((std::ranges::find(scores, highest) - scores.begin()) % std::ssize(scores));
}

}  // namespace orrery::gnn
