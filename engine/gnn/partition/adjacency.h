// Graphs too large to hold: an offset for each node is in memory, and the lists of neighbours stream from a file.
#pragma once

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
inline constexpr int kEdgesAhead = 16;

// For each target, the sources of its edges, with repeats, in the order of the scan. Its file is nameless.
class Adjacency {
 public:
  // Scans once to count, and once more for each `scratch` bytes of the lists.
  static absl::StatusOr<Adjacency> Build(Workspace& workspace, int64_t nodes, const EdgeScan& scan, Bytes scratch);

  int64_t nodes() const { return offsets_.size() - 1; }
  int64_t edges() const { return offsets_[nodes()]; }
  int64_t degree(int64_t node) const { return offsets_[node + 1] - offsets_[node]; }
  int64_t LongestList() const;

  // The lists of the nodes from `first` up to `last`, end to end.
  StreamReader Lists(int64_t first, int64_t last) const {
    return {file_, offsets_[first] * Bytes{sizeof(uint32_t)}, offsets_[last] * Bytes{sizeof(uint32_t)}};
  }

  // For each node from `first` up to `last`, calls take(node, sources) with its list, in as many pieces as it comes
  // in, and then done(node). A block past each piece can be read too, and holds nodes.
  template <typename Take, typename Done>
  absl::Status Scan(int64_t first, int64_t last, Take take, Done done) const {
    StreamReader reader = Lists(first, last);
    std::span<const uint32_t> loaded;
    for (int64_t node = first; node < last; ++node) {
      for (int64_t left = degree(node); left > 0;) {
        if (loaded.empty()) {
          ASSIGN_OR_RETURN(loaded, reader.Next<uint32_t>(edges()));
        }
        const int64_t count = std::min(left, std::ssize(loaded));
        take(node, loaded.first(count));
        loaded = loaded.subspan(count);
        left -= count;
      }
      done(node);
    }
    return absl::OkStatus();
  }

 private:
  Adjacency(Array<int64_t> offsets, BlockFile file) : offsets_(std::move(offsets)), file_(std::move(file)) {}

  Array<int64_t> offsets_;
  BlockFile file_;
};

// Counts how often each key comes up among one node's neighbours.
class Tally {
 public:
  explicit Tally(int64_t keys) : counts_(keys), seen_(keys + 1) {}

  void Add(uint32_t key) {
    seen_[distinct_] = key;  // Without a branch, which could not be predicted.
    distinct_ += counts_[key]++ == 0 ? 1 : 0;
  }

  void Expect(uint32_t key) const { __builtin_prefetch(&counts_[key]); }

  std::span<uint32_t> keys() const { return {seen_.data(), distinct_}; }
  uint32_t count(uint32_t key) const { return counts_[key]; }

  void Clear() {
    for (const uint32_t key : keys()) counts_[key] = 0;
    distinct_ = 0;
  }

 private:
  Array<uint32_t> counts_;
  Array<uint32_t> seen_;
  size_t distinct_ = 0;
};

struct EveryNode {
  bool operator()(int64_t /*node*/) const { return true; }
};

// Calls done(node) for each node, with `tally` counting key_of(neighbour) over its list if it is `wanted`. `key_of`
// returns a reference.
template <typename KeyOf, typename Done, typename Wanted = EveryNode>
absl::Status TallyNeighbours(const Adjacency& graph, Tally& tally, KeyOf key_of, Done done, Wanted wanted = {}) {
  const auto take = [&](int64_t node, std::span<const uint32_t> neighbours) {
    if (!wanted(node)) return;
    for (const uint32_t& neighbour : neighbours) {
      __builtin_prefetch(&key_of((&neighbour)[2 * kEdgesAhead]));
      tally.Expect(key_of((&neighbour)[kEdgesAhead]));
      tally.Add(key_of(neighbour));
    }
  };
  return graph.Scan(0, graph.nodes(), take, [&](int64_t node) {
    done(node);
    tally.Clear();
  });
}

}  // namespace orrery::gnn
