// Where everything is in a stored graph; docs/gnn-design.md describes the files.
//
// Nodes are renumbered into slots, so that each partition is one run of them that starts on a tile. A file of rows
// holds a row for every slot, and after those it may hold each partition's halo: a copy of every row from outside that
// its edges name. Two sequential reads then bring in all that a partition needs.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/gnn/io/array.h"
#include "engine/gnn/io/precision.h"
#include "engine/gnn/io/workspace.h"

namespace orrery::gnn {

// Nodes are computed this many at a time.
inline constexpr int kTileRows = 256;

// A row of floats is a whole number of cache lines, and a tile in any precision a whole number of blocks.
inline constexpr int kRowAlignment = 16;

inline constexpr int kMostParts = 1024;
inline constexpr int kMostSplits = 32;
inline constexpr int64_t kMostNodes = 2'000'000'000;
inline constexpr int64_t kWidestRow = 65'536;
inline constexpr size_t kLongestId = 1024;

// The values, and the bytes, from one row of `width` values to the next.
constexpr int StrideOf(int width) { return static_cast<int>(RoundUp(width, kRowAlignment)); }
constexpr Bytes RowBytes(int width, Precision precision = Precision::kFloat32) {
  return StrideOf(width) * ValueBytes(precision);
}

// Of a file of rows.
struct RowFormat {
  Bytes row_bytes() const { return RowBytes(width, precision); }

  int width = 0;
  Precision precision = Precision::kFloat32;
  bool has_halos = false;
};

// A slot's incoming edges. Self-loops are only counted, since each kind of layer treats them in its own way.
struct Degree {
  uint32_t neighbours = 0;
  uint32_t loops = 0;
};

// The weights of a slot's self-loops, in the forms that layers need; all 0 if it has none.
struct LoopWeights {
  float sum = 0;
  float last = 0;  // In the order of the input. It is the one that PyG's add_remaining_self_loops() keeps.
  float least = 0;
  float greatest = 0;
};

struct Label {
  uint32_t class_plus_one = 0;  // 0 for none.
  uint32_t splits = 0;          // A bit for each.
};

struct Part {
  int64_t slots() const { return RoundUp(nodes, kTileRows); }

  int64_t nodes = 0;

  // A partition that needs much of the graph has no halo, which would cost more to write than it saves. Its edges
  // name slots. Any other's name its own rows, from 0, and then its halo's.
  bool reads_all = false;
  int64_t halo_rows = 0;

  // These follow from the rest.
  int64_t first_slot = 0;
  int64_t first_halo_entry = 0;  // In the halo file.
};

// Reads the slots of a partition's halo rows, from the `first` on, out of the open halo file.
absl::Status ReadHalo(int file, const Part& part, int64_t first, std::span<uint32_t> slots);

struct Layout {
  static absl::StatusOr<Layout> Load(const Path& folder);
  absl::Status Save(Workspace& workspace, const Path& folder) const;

  // Fills in what follows from the partitions' sizes.
  void Arrange();

  // Where each partition's halo starts in a file of rows, which is on a block, and then where the rows end.
  std::vector<Bytes> HaloOffsets(const RowFormat& format) const;
  Bytes RowsBytes(const RowFormat& format) const { return HaloOffsets(format).back(); }

  // How many rows a partition's edges can name.
  int64_t SourceRows(const Part& part) const { return part.reads_all ? slots : part.slots() + part.halo_rows; }

  RowFormat feature_format() const { return {features, feature_precision, features_have_halos}; }

  double edge_cut() const { return edges == 0 ? 0 : static_cast<double>(cut_edges) / static_cast<double>(edges); }

  int features = 0;
  Precision feature_precision = Precision::kFloat32;
  bool features_have_halos = false;
  std::vector<Part> parts;
  int64_t edges = 0;
  int64_t cut_edges = 0;
  int classes = 0;
  std::vector<std::string> splits;
  bool unsigned_ids = false;
  bool weighted = false;
  std::optional<uint64_t> text_id_seed;  // If the ids are text, which the ids file then holds the hashes of.

  int64_t nodes = 0;
  int64_t slots = 0;
  int64_t halo_rows = 0;
};

// The files in a graph's folder.
inline constexpr const char* kLayoutFile = "layout";
inline constexpr const char* kDegreesFile = "degrees";
inline constexpr const char* kEdgesFile = "edges";
// Only a weighted graph has these two. The first holds a float32 for each entry of the edges file, at the same
// offset, so the tiles file indexes both. The second holds a LoopWeights for each slot.
inline constexpr const char* kWeightsFile = "weights";
inline constexpr const char* kLoopWeightsFile = "loop-weights";
inline constexpr const char* kTilesFile = "tiles";
inline constexpr const char* kHaloFile = "halo";
inline constexpr const char* kFeaturesFile = "features";
inline constexpr const char* kLabelsFile = "labels";
inline constexpr const char* kSlotsFile = "slots";
inline constexpr const char* kIdsFile = "ids";
inline constexpr const char* kIdOrderFile = "id-order";
inline constexpr const char* kIdTextFile = "id-text";
inline constexpr const char* kIdEndsFile = "id-ends";

}  // namespace orrery::gnn
