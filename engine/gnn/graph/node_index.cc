#include "engine/gnn/graph/node_index.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/status.h"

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

std::string FormatId(int64_t id, bool is_unsigned) {
  return is_unsigned ? absl::StrCat(static_cast<uint64_t>(id)) : absl::StrCat(id);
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
  return index;
}

std::optional<int64_t> NodeIndex::PositionOf(int64_t id) const {
  const std::span<const int64_t> ids = As<int64_t>(ids_);
  if (ids.empty()) return id >= 0 && id < nodes() ? std::optional(id) : std::nullopt;
  const std::span<const uint32_t> order = As<uint32_t>(order_);
  const auto found = std::ranges::lower_bound(order, id, {}, [&](uint32_t position) { return ids[position]; });
  if (found == order.end() || ids[*found] != id) return std::nullopt;
  return *found;
}

std::optional<int64_t> NodeIndex::PositionOf(std::string_view id) const {
  if (uint64_t bits = 0; unsigned_ids_ && absl::SimpleAtoi(id, &bits)) return PositionOf(static_cast<int64_t>(bits));
  if (int64_t number = 0; !unsigned_ids_ && absl::SimpleAtoi(id, &number)) return PositionOf(number);
  return std::nullopt;
}

uint32_t NodeIndex::SlotAt(int64_t position) const { return As<uint32_t>(slots_)[position]; }

std::string NodeIndex::IdAt(int64_t position) const {
  return FormatId(ids_.view().empty() ? position : As<int64_t>(ids_)[position], unsigned_ids_);
}

int PredictedClass(std::span<const float> scores) {
  if (scores.size() == 1) return scores[0] > 0 ? 1 : 0;
  // Two simple loops: max_element's one waits for a load at every step.
  float highest = scores[0];
  for (const float score : scores) highest = std::max(highest, score);
  return static_cast<int>((std::ranges::find(scores, highest) - scores.begin()) % std::ssize(scores));
}

}  // namespace orrery::gnn
