#include "engine/gnn/import/store.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace orrery::gnn {
namespace {

static_assert(kTileRows % Adjacency::kGroup == 0);

// Past this share of the graph, a halo never costs less than a scan that several partitions share.
constexpr int64_t kLargestHaloOneIn = 3;

// Takes each slot's weights as its sources go by, and writes them in the order that the sources are stored in.
class WeightWriter {
 public:
  WeightWriter(const Adjacency& weights, bool coalesce, StreamWriter edges, StreamWriter loops)
      : reader_(weights.Lists(0, weights.nodes())),
        coalesce_(coalesce),
        edges_(std::move(edges)),
        loops_(std::move(loops)),
        list_(weights.longest_list()) {}

  void AddLoop() {
    const float weight = Next();
    loop_ = loop_ ? LoopWeights{loop_->sum + weight, weight, std::min(loop_->least, weight),
                                std::max(loop_->greatest, weight)}
                  : LoopWeights{weight, weight, weight, weight};
    if (coalesce_) loop_->last = loop_->least = loop_->greatest = loop_->sum;
  }

  void AddEdge(uint32_t row) { list_[size_++] = {row, Next()}; }

  void EndSlot() {
    std::sort(list_.data(), list_.data() + size_);
    for (int64_t i = 0; i < size_; ++i) {
      float weight = list_[i].second;
      while (coalesce_ && i + 1 < size_ && list_[i + 1].first == list_[i].first) weight += list_[++i].second;
      status_.Update(edges_.Append(&weight, sizeof weight));
    }
    size_ = 0;
    const LoopWeights loop = std::exchange(loop_, std::nullopt).value_or(LoopWeights());
    status_.Update(loops_.Append(&loop, sizeof loop));
  }

  absl::Status Finish() {
    RETURN_IF_ERROR(status_);
    RETURN_IF_ERROR(edges_.Keep());
    return loops_.Keep();
  }

 private:
  float Next() {
    float weight = 0;
    status_.Update(reader_.Read(&weight, sizeof weight));
    return weight;
  }

  StreamReader reader_;
  const bool coalesce_;
  StreamWriter edges_;
  StreamWriter loops_;
  Array<std::pair<uint32_t, float>> list_;
  int64_t size_ = 0;
  std::optional<LoopWeights> loop_;
  absl::Status status_;
};

class TopologyWriter {
 public:
  TopologyWriter(const Adjacency& by_slot, WeightWriter* weights, bool coalesce, Layout& layout, StreamWriter edges,
                 StreamWriter halo, StreamWriter degrees)
      : by_slot_(by_slot),
        weights_(weights),
        coalesce_(coalesce),
        layout_(layout),
        edges_(std::move(edges)),
        halo_(std::move(halo)),
        degrees_(std::move(degrees)),
        tiles_(layout.slots / kTileRows + 1),
        needed_(layout.slots / 64),
        row_of_(layout.slots),
        list_(by_slot.longest_list()) {}

  absl::Status Add(Part& part) {
    RETURN_IF_ERROR(FindHalo(part));
    if (!part.reads_all) RETURN_IF_ERROR(NumberHalo(part));
    return WriteEdges(part);
  }

  absl::Status Finish(Workspace& workspace, const Path& graph) {
    RETURN_IF_ERROR(edges_.Keep());
    RETURN_IF_ERROR(halo_.Keep());
    if (weights_ != nullptr) RETURN_IF_ERROR(weights_->Finish());
    RETURN_IF_ERROR(degrees_.Keep());
    return SaveBytes(workspace, graph / kTilesFile, tiles_.data(), tiles_.bytes());
  }

 private:
  absl::Status FindHalo(Part& part) {
    std::ranges::fill(needed_, 0);
    const auto mark = [&](int64_t, uint32_t, std::span<const uint32_t> sources) {
      for (const uint32_t source : sources) needed_[source / 64] |= uint64_t{1} << (source % 64);
    };
    RETURN_IF_ERROR(by_slot_.Scan(part.first_slot, part.first_slot + part.slots(), mark, [](int64_t) {}));
    std::fill_n(&needed_[part.first_slot / 64], part.slots() / 64, 0);
    int64_t count = 0;
    for (const uint64_t word : needed_) count += std::popcount(word);
    part.reads_all = count * kLargestHaloOneIn > layout_.nodes - part.nodes;
    return absl::OkStatus();
  }

  absl::Status NumberHalo(Part& part) {
    std::iota(&row_of_[part.first_slot], &row_of_[part.first_slot] + part.slots(), 0);
    for (int64_t word = 0; word < needed_.size(); ++word) {
      for (uint64_t bits = needed_[word]; bits != 0; bits &= bits - 1) {
        const auto slot = static_cast<uint32_t>(word * 64 + std::countr_zero(bits));
        row_of_[slot] = part.slots() + part.halo_rows++;
        RETURN_IF_ERROR(halo_.Append(&slot, sizeof slot));
      }
    }
    return absl::OkStatus();
  }

  absl::Status WriteEdges(const Part& part) {
    const auto first_own_row = static_cast<uint32_t>(part.reads_all ? part.first_slot : 0);
    uint32_t* end = list_.data();
    Degree degree;
    const auto take = [&](int64_t slot, uint32_t, std::span<const uint32_t> sources) {
      for (const uint32_t& source : sources) {
        if (!part.reads_all) __builtin_prefetch(row_of_.data() + (&source)[kEdgesAhead]);
        if (source == slot) {
          degree.loops = coalesce_ ? 1 : degree.loops + 1;
          if (weights_ != nullptr) weights_->AddLoop();
        } else {
          *end++ = part.reads_all ? source : row_of_[source];
          if (weights_ != nullptr) weights_->AddEdge(end[-1]);
        }
      }
    };
    absl::Status status;
    const auto done = [&](int64_t slot) {
      // In order, so that a partition can take its sources in pieces and still add them up in the same order.
      std::sort(list_.data(), end);
      if (weights_ != nullptr) weights_->EndSlot();
      if (coalesce_) end = std::unique(list_.data(), end);
      const std::span<const uint32_t> list(list_.data(), std::exchange(end, list_.data()));
      degree.neighbours = list.size();
      layout_.edges += std::ssize(list) + degree.loops;
      layout_.cut_edges +=
          std::ranges::count_if(list, [&](uint32_t row) { return row - first_own_row >= part.slots(); });
      written_ += std::ssize(list);
      tiles_[slot / kTileRows + 1] = written_;
      status.Update(edges_.Append(list.data(), static_cast<Bytes>(list.size_bytes())));
      status.Update(degrees_.Append(&degree, sizeof degree));
      degree = {};
    };
    RETURN_IF_ERROR(by_slot_.Scan(part.first_slot, part.first_slot + part.slots(), take, done));
    return status;
  }

  const Adjacency& by_slot_;
  WeightWriter* const weights_;
  const bool coalesce_;
  Layout& layout_;
  StreamWriter edges_;
  StreamWriter halo_;
  StreamWriter degrees_;
  Array<int64_t> tiles_;
  Array<uint64_t> needed_;  // A bit for each slot in the current partition's halo.
  Array<uint32_t> row_of_;  // What the current partition's edges call a slot.
  Array<uint32_t> list_;
  int64_t written_ = 0;
};

}  // namespace

absl::Status StoreTopology(Workspace& workspace, const Path& graph, const Adjacency& by_slot, const Adjacency* weights,
                           bool coalesce, Layout& layout) {
  std::optional<WeightWriter> weight_writer;
  layout.weighted = weights != nullptr;
  if (layout.weighted) {
    ASSIGN_OR_RETURN(StreamWriter of_edges, StreamWriter::Create(workspace, graph / kWeightsFile));
    ASSIGN_OR_RETURN(StreamWriter of_loops, StreamWriter::Create(workspace, graph / kLoopWeightsFile));
    weight_writer.emplace(*weights, coalesce, std::move(of_edges), std::move(of_loops));
  }
  ASSIGN_OR_RETURN(StreamWriter edges, StreamWriter::Create(workspace, graph / kEdgesFile));
  ASSIGN_OR_RETURN(StreamWriter halo, StreamWriter::Create(workspace, graph / kHaloFile));
  ASSIGN_OR_RETURN(StreamWriter degrees, StreamWriter::Create(workspace, graph / kDegreesFile));
  TopologyWriter writer(by_slot, weight_writer ? &*weight_writer : nullptr, coalesce, layout, std::move(edges),
                        std::move(halo), std::move(degrees));
  for (Part& part : layout.parts) {
    workspace.progress("storing edges", static_cast<double>(part.first_slot) / static_cast<double>(layout.slots));
    RETURN_IF_ERROR(writer.Add(part));
  }
  layout.Arrange();
  return writer.Finish(workspace, graph);
}

}  // namespace orrery::gnn
