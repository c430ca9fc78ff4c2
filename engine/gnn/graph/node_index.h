// Turns the user's node ids into slots. A node's position is the number of its row in the imported features.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "engine/gnn/graph/layout.h"
#include "engine/gnn/io/table.h"

namespace orrery::gnn {

// What stands for a text id in a graph's ids file. Stored graphs depend on it, so it must never change.
int64_t HashOfId(std::string_view id, uint64_t seed);

// Thread-safe. It maps its files, which may be deleted while it is open.
class NodeIndex {
 public:
  // All that it reads. The last four are absent where ids are positions, and the last two unless they are text.
  static constexpr std::array kFiles = {kLayoutFile, kSlotsFile, kIdsFile, kIdOrderFile, kIdTextFile, kIdEndsFile};

  static absl::StatusOr<NodeIndex> Open(const Path& folder);

  int64_t nodes() const { return std::ssize(slots_.view()) / Bytes{sizeof(uint32_t)}; }

  bool has_text_ids() const { return text_seed_.has_value(); }
  bool has_unsigned_ids() const { return unsigned_ids_; }

  std::optional<int64_t> PositionOf(std::string_view id) const;

  // The same for many ids, and several times as fast.
  void FindPositions(std::span<const std::string_view> ids, std::span<std::optional<int64_t>> positions) const;

  // For a table that lists some of the nodes, whose cells may write 12 as 1.2e+01. The hints must not outlive this.
  TableHints HintsForIdList() const;
  std::optional<int64_t> PositionOfCell(std::string_view cell) const;

  uint32_t SlotAt(int64_t position) const;
  std::string IdAt(int64_t position) const;

  // The same, in the form that the ids have.
  int64_t NumberAt(int64_t position) const;
  std::string_view TextAt(int64_t position) const;

 private:
  // What the ids file would hold for this id.
  std::optional<int64_t> KeyOf(std::string_view id) const;

  SharedBytes slots_;
  SharedBytes ids_;
  SharedBytes order_;
  SharedBytes text_;
  SharedBytes ends_;
  bool unsigned_ids_ = false;
  std::optional<uint64_t> text_seed_;
};

// The index of the highest score, the first if several tie. A single score gives 1 if it is above `threshold`.
int PredictedClass(std::span<const float> scores, float threshold);

}  // namespace orrery::gnn
