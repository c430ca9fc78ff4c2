// Graphs too large to hold: the nodes' degrees and their lists of neighbours stream from files.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/gnn/io/block_file.h"
#include "engine/gnn/io/scramble.h"

namespace orrery::gnn {

struct Edge {
  uint32_t source;
  uint32_t target;
};

// Hands every edge to its argument, in batches. It gives the same edges each time that it is called.
using EdgeVisitor = absl::FunctionRef<void(std::span<const Edge>)>;
using EdgeScan = std::function<absl::Status(EdgeVisitor)>;

// Tables by node are read at random and outgrow the cache, so loops ask for an entry this many edges before its use.
inline constexpr int kEdgesAhead = 32;

// For each target, the sources of its edges, with repeats, in the order of the scan. Its files are nameless.
class Adjacency {
 public:
  // A range of nodes starts on a multiple of this, and ends on one or with the graph.
  static constexpr int64_t kGroup = 256;

  // Calls `scan` at most four times. It holds `memory`, of which the degrees take 4 bytes a node.
  static absl::StatusOr<Adjacency> Build(Workspace& workspace, int64_t nodes, const EdgeScan& scan, Bytes memory);

  int64_t nodes() const { return nodes_; }
  int64_t edges() const { return offsets_.back(); }
  int64_t longest_list() const { return longest_list_; }

  // The lists of the nodes from `first` up to `last`, end to end.
  StreamReader Lists(int64_t first, int64_t last) const {
    return {lists_, offsets_[first / kGroup] * kEntry, offsets_[CeilDiv(last, kGroup)] * kEntry};
  }

  // For each node from `first` up to `last`, calls take(node, degree, sources) with its list, in as many pieces as it
  // comes in, and then done(node). A block past each piece can be read too.
  template <typename Take, typename Done>
  absl::Status Scan(int64_t first, int64_t last, Take take, Done done) const {
    StreamReader degree_reader(degrees_, first * kEntry, last * kEntry);
    StreamReader reader = Lists(first, last);
    std::span<const uint32_t> loaded;
    for (int64_t node = first; node < last;) {
      ASSIGN_OR_RETURN(const std::span<const uint32_t> degrees, degree_reader.Next<uint32_t>(last - node));
      for (const uint32_t degree : degrees) {
        for (int64_t left = degree; left > 0;) {
          if (loaded.empty()) {
            ASSIGN_OR_RETURN(loaded, reader.Next<uint32_t>(edges()));
          }
          const int64_t count = std::min(left, std::ssize(loaded));
          take(node, degree, loaded.first(count));
          loaded = loaded.subspan(count);
          left -= count;
        }
        done(node++);
      }
    }
    return absl::OkStatus();
  }

 private:
  static constexpr Bytes kEntry = sizeof(uint32_t);

  Adjacency(const Array<uint32_t>& degrees, std::vector<int64_t> offsets, BlockFile degree_file, BlockFile lists);

  int64_t nodes_;
  int64_t longest_list_;
  std::vector<int64_t> offsets_;  // Of each group's lists, and of their end.
  BlockFile degrees_;
  BlockFile lists_;
};

// Counts how often each key comes up among one node's neighbours, in a hash table that is only as large as the node
// needs, and so stays in the cache.
class Tally {
 public:
  struct Count {
    uint32_t key = 0;
    uint32_t times = 0;
  };

  // Keys that come after that many others are not counted.
  explicit Tally(int64_t most_keys)
      : cells_(std::bit_ceil<uint64_t>(2 * most_keys)), used_(most_keys + 1), most_keys_(most_keys) {}

  // Before the node's first Add().
  void Expect(uint64_t degree) { mask_ = std::min<uint64_t>(cells_.size(), std::bit_ceil(8 * degree)) - 1; }

  void Add(uint32_t key) {
    const uint32_t cell = CellOf(key);
    if (size_ == most_keys_ && cells_[cell].times == 0) return;
    used_[size_] = cell;  // Without a branch, which could not be predicted.
    size_ += cells_[cell].times++ == 0 ? 1 : 0;
    cells_[cell].key = key;
  }

  // Of the distinct keys, in the order in which they first came.
  int64_t size() const { return size_; }
  Count operator[](int64_t index) const { return cells_[used_[index]]; }

  uint32_t TimesOf(uint32_t key) const { return cells_[CellOf(key)].times; }

  void Clear() {
    for (const uint32_t cell : std::span(used_.data(), std::exchange(size_, 0))) cells_[cell].times = 0;
  }

 private:
  uint32_t CellOf(uint32_t key) const {
    uint64_t cell = key * 0x9e3779b97f4a7c15 >> 32 & mask_;
    // One branch, which is seldom taken: the cell is in use, and by another key.
    while (uint64_t{cells_[cell].times} * (cells_[cell].key ^ key) != 0) cell = (cell + 1) & mask_;
    return cell;
  }

  Array<Count> cells_;
  Array<uint32_t> used_;
  int64_t most_keys_;
  int64_t size_ = 0;
  uint64_t mask_ = 0;
};

struct EveryNode {
  bool operator()(int64_t /*node*/) const { return true; }
};

// Calls done(node) for each node, with `tally` counting keys[neighbour] over its list if it is `wanted`. If `keys` is
// null, it counts the neighbours themselves.
template <typename Key, typename Done, typename Wanted = EveryNode>
absl::Status TallyNeighbours(const Adjacency& graph, Tally& tally, const Key* keys, Done done, Wanted wanted = {}) {
  const auto take = [&](int64_t node, uint32_t degree, std::span<const uint32_t> neighbours) {
    if (!wanted(node)) return;
    tally.Expect(degree);
    for (const uint32_t& neighbour : neighbours) {
      if (keys != nullptr) __builtin_prefetch(keys + (&neighbour)[kEdgesAhead]);
      tally.Add(keys != nullptr ? keys[neighbour] : neighbour);
    }
  };
  return graph.Scan(0, graph.nodes(), take, [&](int64_t node) {
    done(node);
    tally.Clear();
  });
}

}  // namespace orrery::gnn
