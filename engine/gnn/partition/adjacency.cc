// The lists are put in order one window of nodes at a time. If there are many windows, the edges are first dealt into a
// bucket on disk for each, so that every edge is still read only a few times.
#include "engine/gnn/partition/adjacency.h"

#include <optional>

#include "engine/gnn/io/buckets.h"

namespace orrery::gnn {
namespace {

// Up to here, scanning again is cheaper than writing the edges and reading them back.
constexpr int64_t kMostWindowsWithoutBuckets = 3;
constexpr Bytes kLeastWindow = 64 * kKiB;
constexpr int64_t kEdgesInBatch = 32'768;
constexpr int64_t kGroup = Adjacency::kGroup;

class ListSorter {
 public:
  ListSorter(const Array<uint32_t>& degrees, const std::vector<int64_t>& offsets, Bytes memory)
      : degrees_(degrees), offsets_(offsets), memory_(memory) {
    const int64_t groups = std::ssize(offsets) - 1;
    for (int64_t group = 1; group < groups; ++group) {
      if (BytesOf(bounds_.back(), group + 1) > memory) bounds_.push_back(group);
    }
    bounds_.push_back(groups);
  }

  absl::Status Run(Workspace& workspace, const EdgeScan& scan, StreamWriter& lists) {
    const int64_t windows = std::ssize(bounds_) - 1;
    std::optional<SpillFile> spill;
    if (windows > kMostWindowsWithoutBuckets) {
      ASSIGN_OR_RETURN(spill, Deal(workspace, scan));
    }
    const Array<int64_t> buffer(std::min(memory_, BytesOf(0, bounds_.back())) / Bytes{sizeof(int64_t)} + 1);
    for (int64_t window = 0; window < windows; ++window) {
      const EdgeScan bucket = [&](EdgeVisitor visit) -> absl::Status {
        for (StreamReader reader = spill->Read(window);;) {
          ASSIGN_OR_RETURN(const std::span<const Edge> edges, reader.Next<Edge>(kEdgesInBatch));
          if (edges.empty()) return absl::OkStatus();
          visit(edges);
        }
      };
      RETURN_IF_ERROR(Sort(window, spill ? bucket : scan, buffer, lists));
    }
    return absl::OkStatus();
  }

 private:
  // A cursor for each node, and its list.
  Bytes BytesOf(int64_t first_group, int64_t end_group) const {
    return (end_group - first_group) * kGroup * Bytes{sizeof(int64_t)} +
           (offsets_[end_group] - offsets_[first_group]) * Bytes{sizeof(uint32_t)};
  }

  int64_t EdgesIn(int64_t window) const { return offsets_[bounds_[window + 1]] - offsets_[bounds_[window]]; }

  absl::StatusOr<SpillFile> Deal(Workspace& workspace, const EdgeScan& scan) const {
    std::vector<Bytes> sizes;
    std::vector<uint32_t> window_of_group;
    for (int64_t window = 0; window + 1 < std::ssize(bounds_); ++window) {
      sizes.push_back(EdgesIn(window) * Bytes{sizeof(Edge)});
      window_of_group.resize(bounds_[window + 1], window);
    }
    ASSIGN_OR_RETURN(SpillFile spill, SpillFile::Create(workspace, std::move(sizes)));
    BucketWriter writer(spill.file, spill.starts, memory_);
    absl::Status status;
    RETURN_IF_ERROR(scan([&](std::span<const Edge> edges) {
      for (size_t i = 0; i < edges.size() && status.ok(); ++i) {
        status = writer.Append(window_of_group[edges[i].target / kGroup], &edges[i], sizeof(Edge));
      }
    }));
    RETURN_IF_ERROR(status);
    RETURN_IF_ERROR(writer.Finish());
    return spill;
  }

  // Only a group with a hub can be too large for the buffer, and then takes several scans.
  absl::Status Sort(int64_t window, const EdgeScan& scan, const Array<int64_t>& buffer, StreamWriter& lists) {
    const auto first = static_cast<uint32_t>(bounds_[window] * kGroup);
    const auto count = static_cast<uint32_t>(std::min(bounds_[window + 1] * kGroup, degrees_.size()) - first);
    int64_t* const cursors = buffer.data();
    uint32_t* const sources = reinterpret_cast<uint32_t*>(cursors + count);
    const int64_t room = 2 * (buffer.size() - count);
    for (int64_t begin = 0; begin < EdgesIn(window); begin += room) {
      const auto size = static_cast<uint64_t>(std::min(room, EdgesIn(window) - begin));
      for (int64_t i = 0, at = -begin; i < count; at += degrees_[first + i++]) cursors[i] = at;
      RETURN_IF_ERROR(scan([&](std::span<const Edge> edges) {
        // Three short loops, in each of which many misses of the cache overlap.
        places_.resize(edges.size() + kEdgesAhead);
        Place* const places = places_.data();
        size_t found = 0;
        for (const Edge edge : edges) {
          places[found] = {edge.target - first, edge.source};
          found += edge.target - first < count ? 1 : 0;
        }
        for (size_t i = 0; i < found; ++i) {
          __builtin_prefetch(cursors + places[i + kEdgesAhead].at);
          places[i].at = cursors[places[i].at]++;
        }
        for (size_t i = 0; i < found; ++i) {
          __builtin_prefetch(sources + places[i + kEdgesAhead].at);
          if (static_cast<uint64_t>(places[i].at) < size) sources[places[i].at] = places[i].source;
        }
      }));
      RETURN_IF_ERROR(lists.Append(sources, static_cast<Bytes>(size * sizeof(uint32_t))));
    }
    return absl::OkStatus();
  }

  struct Place {
    int64_t at = 0;  // First among the cursors, then among the sources.
    uint32_t source = 0;
  };

  const Array<uint32_t>& degrees_;
  const std::vector<int64_t>& offsets_;
  const Bytes memory_;
  std::vector<int64_t> bounds_ = {0};  // The first group of each window, and the end.
  std::vector<Place> places_;
};

}  // namespace

Adjacency::Adjacency(const Array<uint32_t>& degrees, std::vector<int64_t> offsets, BlockFile degree_file,
                     BlockFile lists)
    : nodes_(degrees.size()),
      longest_list_(*std::ranges::max_element(degrees)),
      offsets_(std::move(offsets)),
      degrees_(std::move(degree_file)),
      lists_(std::move(lists)) {}

absl::StatusOr<Adjacency> Adjacency::Build(Workspace& workspace, int64_t nodes, const EdgeScan& scan, Bytes memory) {
  const Array<uint32_t> degrees(nodes);
  int64_t total = 0;
  RETURN_IF_ERROR(scan([&](std::span<const Edge> edges) {
    for (size_t i = 0; i < edges.size(); ++i) {
      if (i + kEdgesAhead < edges.size()) __builtin_prefetch(&degrees[edges[i + kEdgesAhead].target]);
      ++degrees[edges[i].target];
    }
    total += std::ssize(edges);
  }));
  std::vector<int64_t> offsets(CeilDiv(nodes, kGroup) + 1);
  for (int64_t node = 0, end = 0; node < nodes; ++node) offsets[node / kGroup + 1] = end += degrees[node];
  if (offsets.back() != total) return OverLimit("a node has over 4 billion edges");

  ASSIGN_OR_RETURN(BlockFile degree_file, SetAside(workspace, degrees));
  ASSIGN_OR_RETURN(StreamWriter writer, StreamWriter::CreateNameless(workspace));
  RETURN_IF_ERROR(
      ListSorter(degrees, offsets, std::max(kLeastWindow, memory - degrees.bytes())).Run(workspace, scan, writer));
  ASSIGN_OR_RETURN(BlockFile lists, writer.Finish());
  return Adjacency(degrees, std::move(offsets), std::move(degree_file), std::move(lists));
}

}  // namespace orrery::gnn
