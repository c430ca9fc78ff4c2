#include "engine/gnn/import/store.h"

#include <algorithm>
#include <bit>

#include "engine/gnn/graph/row_writer.h"

namespace orrery::gnn {
namespace {

// A halo is written and then read, so past this share of the graph it is as cheap to read everything.
constexpr int64_t kLargestHaloOneIn = 3;

// Takes each slot's weights as its sources go by, and writes them in the order that the sources are stored in.
class WeightWriter {
 public:
  WeightWriter(const Adjacency& weights, bool coalesce, StreamWriter edges, StreamWriter loops)
      : reader_(weights.Lists(0, weights.nodes())),
        coalesce_(coalesce),
        edges_(std::move(edges)),
        loops_(std::move(loops)),
        list_(weights.LongestList()) {}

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
                 StreamWriter halo)
      : by_slot_(by_slot),
        weights_(weights),
        coalesce_(coalesce),
        layout_(layout),
        edges_(std::move(edges)),
        halo_(std::move(halo)),
        degrees_(layout.slots),
        tiles_(layout.slots / kTileRows + 1),
        needed_(layout.slots / 64),
        row_of_(layout.slots),
        list_(by_slot.LongestList()) {}

  absl::Status Add(Part& part) {
    RETURN_IF_ERROR(FindHalo(part));
    if (!part.reads_all) RETURN_IF_ERROR(NumberHalo(part));
    return WriteEdges(part);
  }

  absl::Status Finish(Workspace& workspace, const Path& graph) {
    RETURN_IF_ERROR(edges_.Keep());
    RETURN_IF_ERROR(halo_.Keep());
    if (weights_ != nullptr) RETURN_IF_ERROR(weights_->Finish());
    RETURN_IF_ERROR(SaveBytes(workspace, graph / kDegreesFile, degrees_.data(), degrees_.bytes()));
    return SaveBytes(workspace, graph / kTilesFile, tiles_.data(), tiles_.bytes());
  }

 private:
  absl::Status FindHalo(Part& part) {
    std::ranges::fill(needed_, 0);
    const auto mark = [&](int64_t, std::span<const uint32_t> sources) {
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
    uint32_t next_row = 0;
    for (; next_row < part.slots(); ++next_row) row_of_[part.first_slot + next_row] = next_row;
    std::vector<uint32_t> run;
    for (const Part& owner : layout_.parts) {
      run.clear();
      for (int64_t word = owner.first_slot / 64; word < (owner.first_slot + owner.slots()) / 64; ++word) {
        for (uint64_t bits = needed_[word]; bits != 0; bits &= bits - 1) {
          const auto slot = static_cast<uint32_t>(word * 64 + std::countr_zero(bits));
          row_of_[slot] = next_row + run.size();
          run.push_back(slot);
        }
      }
      part.halo_from.push_back(run.size());
      run.resize(RoundUp(std::ssize(run), kHaloAlignment));
      next_row += run.size();
      RETURN_IF_ERROR(halo_.Append(run.data(), std::ssize(run) * Bytes{sizeof(uint32_t)}));
    }
    return absl::OkStatus();
  }

  absl::Status WriteEdges(const Part& part) {
    const auto first_own_row = static_cast<uint32_t>(part.reads_all ? part.first_slot : 0);
    uint32_t* end = list_.data();
    const auto take = [&](int64_t slot, std::span<const uint32_t> sources) {
      for (const uint32_t source : sources) {
        if (source == slot) {
          degrees_[slot].loops = coalesce_ ? 1 : degrees_[slot].loops + 1;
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
      degrees_[slot].neighbours = list.size();
      layout_.edges += std::ssize(list) + degrees_[slot].loops;
      layout_.cut_edges +=
          std::ranges::count_if(list, [&](uint32_t row) { return row - first_own_row >= part.slots(); });
      written_ += std::ssize(list);
      tiles_[slot / kTileRows + 1] = written_;
      status.Update(edges_.Append(list.data(), static_cast<Bytes>(list.size_bytes())));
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
  Array<Degree> degrees_;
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
  TopologyWriter writer(by_slot, weight_writer ? &*weight_writer : nullptr, coalesce, layout, std::move(edges),
                        std::move(halo));
  for (Part& part : layout.parts) {
    workspace.progress("storing edges", static_cast<double>(part.first_slot) / static_cast<double>(layout.slots));
    RETURN_IF_ERROR(writer.Add(part));
  }
  layout.Arrange();
  return writer.Finish(workspace, graph);
}

absl::Status StoreFeatures(Workspace& workspace, const Path& graph, const Layout& layout, const FeatureRows& rows,
                           const Array<uint32_t>& slot_of, Bytes scratch) {
  const Bytes row_bytes = RowBytes(rows.width);
  const Bytes value_bytes = rows.width * Bytes{sizeof(float)};
  const int stride = StrideOf(rows.width);
  ASSIGN_OR_RETURN(const BlockFile file, BlockFile::Create(workspace, graph / kFeaturesFile, layout.rows * row_bytes));
  ASSIGN_OR_RETURN(const std::unique_ptr<RowWriter> writer, RowWriter::Create(graph, layout, file, rows.width));
  const int64_t most = RoundDown((scratch - RowWriter::MemoryFor(layout, rows.width)) / row_bytes, kTileRows);
  const int64_t window_rows = RoundUp(CeilDiv(layout.slots, CeilDiv(layout.slots, most)), kTileRows);
  const Array<float> window(window_rows * stride);
  for (int64_t begin = 0; begin < layout.slots; begin += window_rows) {
    workspace.progress("storing features", static_cast<double>(begin) / static_cast<double>(layout.slots));
    const int64_t end = std::min(layout.slots, begin + window_rows);
    if (begin > 0) std::ranges::fill(window, 0);
    StreamReader reader(rows.file, 0, rows.nodes * value_bytes);
    for (const uint32_t slot : slot_of) {
      if (slot >= begin && slot < end) {
        RETURN_IF_ERROR(reader.Read(&window[(slot - begin) * stride], value_bytes));
      } else {
        reader.Skip(value_bytes);
      }
    }
    for (int index = 0; index < std::ssize(layout.parts); ++index) {
      const Part& part = layout.parts[index];
      const int64_t first = std::max(begin, part.first_slot);
      const int64_t count = std::min(end, part.first_slot + part.slots()) - first;
      if (count > 0) RETURN_IF_ERROR(writer->Append(index, first, count, &window[(first - begin) * stride]));
    }
  }
  return file.Sync();
}

}  // namespace orrery::gnn
