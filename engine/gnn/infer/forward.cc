#include "engine/gnn/infer/forward.h"

#include <algorithm>
#include <atomic>
#include <future>

#include "engine/gnn/graph/row_writer.h"
#include "engine/gnn/infer/pass.h"
#include "engine/gnn/io/stopwatch.h"

namespace orrery::gnn {
namespace {

constexpr std::string_view kLayerPrefix = "layer-";

// What a thread needs beyond its scratch tiles: those that libtorch allocates, and a stack and oneDNN's buffers.
constexpr int kTemporaryTiles = 4;
constexpr Bytes kThreadBytes = 2 * kMiB;

class ForwardRunner {
 public:
  ForwardRunner(const StoredGraph& graph, const Model& model, Workspace& workspace)
      : graph_(graph),
        layout_(graph.layout),
        model_(model),
        workspace_(workspace),
        passes_(model.passes),
        first_(passes_[0].is_idle ? 1 : 0),
        last_(std::ssize(passes_) - 1),
        scratch_width_(std::ranges::max_element(passes_, {}, &Pass::scratch_width)->scratch_width) {}

  absl::StatusOr<ForwardReport> Run(SinkNeeds needs, const RowSink& sink) {
    RETURN_IF_ERROR(PlanMemory(needs.memory));
    ASSIGN_OR_RETURN(const int64_t start, FindStart());
    RETURN_IF_ERROR(CheckDisk(start, needs.disk));
    ForwardReport report = {.resumed_layers = static_cast<int>(std::max<int64_t>(0, start - 1))};
    Bytes largest = 0;
    for (const Plan& plan : plans_) {
      largest = std::max(largest, plan.total_bytes());
      report.split_parts = std::max(report.split_parts, plan.split_parts);
    }
    const Array<char> memory(largest);
    std::vector<Array<float>> scratch;
    scratch.reserve(threads_);
    for (int i = 0; i < threads_; ++i) scratch.emplace_back(int64_t{kTileRows} * scratch_width_);
    Crew crew(threads_);
    const Path first_input = start == first_ ? graph_.folder / kFeaturesFile : OutputOf(start - 1);
    ASSIGN_OR_RETURN(BlockFile input, BlockFile::Open(workspace_, first_input));
    for (int64_t k = start; k <= last_; ++k) {
      Report(k, 0);
      PassTime& time = report.passes.emplace_back(PassTime{.layer = static_cast<int>(k)});
      const Stopwatch stopwatch;
      const Bytes read_before = workspace_.read_bytes;
      ASSIGN_OR_RETURN(const Moments moments, passes_[k].standardizes ? ReadMoments(k - 1, input) : Moments());
      const PassResources resources = {graph_, input, memory.data(), crew, scratch, time.computing_seconds, moments};
      if (k == last_) {
        RETURN_IF_ERROR(RunToSink(resources, sink));
        RETURN_IF_ERROR(AwaitSettling());
      } else {
        ASSIGN_OR_RETURN(BlockFile output, RunToFile(k, resources));
        ASSIGN_OR_RETURN(BlockFile next_input, BlockFile::Open(workspace_, output.path()));
        const bool has_room = workspace_.RequireDisk(k + 1 < last_ ? OutputBytes(k + 1) : needs.disk, "").ok();
        // Freeing gigabytes can hold up the disk for seconds, so near the end that is left to the workspace's owner.
        const bool frees = k > first_ && (k + 1 < last_ || !has_room);
        RETURN_IF_ERROR(Settle(k, std::move(output), std::exchange(input, std::move(next_input)), frees));
        if (!has_room) RETURN_IF_ERROR(AwaitSettling());
      }
      time.seconds = stopwatch.seconds();
      time.read_bytes = workspace_.read_bytes - read_before;
    }
    return report;
  }

 private:
  // The shape is in the name in case a later release, which takes up the job, arranges the passes differently.
  Path OutputOf(int64_t k) const {
    return workspace_.folder / absl::StrCat(kLayerPrefix, k, ".", passes_[k].output_width, "+",
                                            passes_[k].output_kept_width, plans_[k + 1].reads_halos ? ".halos" : "");
  }

  Bytes RowsBytes(int64_t k) const { return plans_[k + 1].InputRows(layout_) * RowBytes(passes_[k].output_width); }
  Bytes KeptEnd(int64_t k) const { return RowsBytes(k) + layout_.slots * RowBytes(passes_[k].output_kept_width); }
  Bytes OutputBytes(int64_t k) const { return KeptEnd(k) + (passes_[k + 1].standardizes ? kBlockBytes : 0); }

  // They are the last block of a pass's output, so that a run which carries on from it has them too.
  absl::StatusOr<Moments> ReadMoments(int64_t k, const BlockFile& output) const {
    const Array<Moments> block(kBlockBytes / sizeof(Moments));
    RETURN_IF_ERROR(output.Read(KeptEnd(k), block.data(), kBlockBytes));
    return block[0];
  }

  absl::Status WriteMoments(int64_t k, const BlockFile& output, Moments moments) const {
    const Array<Moments> block(kBlockBytes / sizeof(Moments));
    block[0] = moments;
    return output.Write(KeptEnd(k), block.data(), kBlockBytes);
  }

  // The rest of its slots are padding.
  int64_t NodesIn(const Batch& batch) const {
    const Part& part = layout_.parts[batch.part];
    return std::min(batch.slots, part.first_slot + part.nodes - batch.first_slot);
  }

  absl::Status PlanMemory(Bytes sink_bytes) {
    const Bytes temporaries = kTemporaryTiles * RowBytes(model_.widest);
    const Bytes per_thread = kTileRows * (RowBytes(scratch_width_) + temporaries) + kThreadBytes;
    Bytes smallest = 0;
    Bytes writer = 0;
    for (int64_t k = first_; k <= last_; ++k) {
      smallest = std::max(smallest, SmallestPlan(graph_, passes_[k]));
      writer = std::max(writer, RowWriter::MemoryFor(layout_, passes_[k].output_width));
    }
    const int64_t parts = std::ssize(layout_.parts);
    const Bytes tables = graph_.tiles.bytes() + 3 * parts * parts * Bytes{sizeof(uint32_t)};
    const Bytes fixed = kProcessBytes + model_.memory + tables + writer + sink_bytes + per_thread;
    // With less than this, a partition's sources would be read again for every few tiles.
    const Bytes worthwhile = layout_.slots / parts * RowBytes(model_.widest) / 4;
    RETURN_IF_ERROR(workspace_.RequireMemory(fixed + smallest + worthwhile, "run this model on this graph"));
    const Bytes spare = workspace_.memory - fixed - smallest;
    threads_ = static_cast<int>(std::min<int64_t>(workspace_.threads, 1 + spare / 4 / per_thread));
    plans_.resize(passes_.size());
    for (int64_t k = first_; k <= last_; ++k) {
      plans_[k] = MakePlan(graph_, passes_[k], smallest + spare - (threads_ - 1) * per_thread);
    }
    return absl::OkStatus();
  }

  // Also removes all that the run will not need.
  absl::StatusOr<int64_t> FindStart() const {
    ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(workspace_.folder));
    int64_t start = last_;
    while (start > first_ && std::ranges::count(names, OutputOf(start - 1).filename().native()) == 0) --start;
    for (const std::string& name : names) {
      const Path path = workspace_.folder / name;
      if (name.starts_with(kLayerPrefix) && (start == first_ || path != OutputOf(start - 1))) RemoveTree(path);
    }
    return start;
  }

  // A pass needs its input and its output at once.
  absl::Status CheckDisk(int64_t start, Bytes sink_bytes) const {
    const Bytes present = start > first_ ? OutputBytes(start - 1) : 0;
    Bytes input = present;
    Bytes peak = 0;
    for (int64_t k = start; k <= last_; ++k) {
      const Bytes output = k < last_ ? OutputBytes(k) : sink_bytes;
      peak = std::max(peak, std::exchange(input, output) + output);
    }
    return workspace_.RequireDisk(peak - present, "run this model on this graph");
  }

  // Flushes a pass's output and frees its input, while the next pass runs.
  absl::Status Settle(int64_t k, BlockFile output, BlockFile input, bool frees) {
    RETURN_IF_ERROR(AwaitSettling());
    flushing_ = true;
    auto settle = [this, k, frees, output = std::move(output), input = std::move(input)]() mutable -> absl::Status {
      const BlockFile closed_at_the_end = std::move(input);
      RETURN_IF_ERROR(output.Commit(OutputOf(k)));
      workspace_.progress(StageOf(k + 1), 0);
      flushing_ = false;
      if (frees) RemoveTree(OutputOf(k - 1));
      return absl::OkStatus();
    };
    settling_ = std::async(std::launch::async, std::move(settle));
    return absl::OkStatus();
  }

  absl::Status AwaitSettling() { return settling_.valid() ? settling_.get() : absl::OkStatus(); }

  std::string StageOf(int64_t k) const {
    if (last_ == 0) return "computing rows";
    return k == 0 ? "preparing layer 1" : absl::StrCat("layer ", k, " of ", last_);
  }

  // A layer is shown only once a crash could no longer lose the one before.
  void Report(int64_t k, int64_t slots_done) const {
    if (flushing_) return;
    workspace_.progress(StageOf(k), static_cast<double>(slots_done) / static_cast<double>(layout_.slots));
  }

  absl::StatusOr<BlockFile> RunToFile(int64_t k, const PassResources& resources) {
    const Path draft = OutputOf(k).native() + ".part";
    ASSIGN_OR_RETURN(BlockFile file, BlockFile::Create(workspace_, draft, OutputBytes(k)));
    ASSIGN_OR_RETURN(const std::unique_ptr<RowWriter> writer,
                     RowWriter::Create(graph_.folder, layout_, file, passes_[k].output_width));
    MomentSums sums(passes_[k].output_width);
    const auto store = [&](const Batch& batch) {
      Report(k, batch.first_slot);
      if (passes_[k + 1].standardizes) sums.Add(batch.rows, NodesIn(batch));
      const Bytes kept_row = RowBytes(batch.kept.width);
      RETURN_IF_ERROR(file.Write(RowsBytes(k) + batch.first_slot * kept_row, batch.kept.data, batch.slots * kept_row));
      if (!plans_[k + 1].reads_halos) {
        const Bytes row = RowBytes(batch.rows.width);
        return file.Write(batch.first_slot * row, batch.rows.data, batch.slots * row);
      }
      return writer->Append(batch.part, batch.first_slot, batch.slots, batch.rows.data);
    };
    RETURN_IF_ERROR(RunPass(passes_[k], plans_[k], resources, store));
    if (passes_[k + 1].standardizes) RETURN_IF_ERROR(WriteMoments(k, file, sums.Finish()));
    return file;
  }

  absl::Status RunToSink(const PassResources& resources, const RowSink& sink) {
    return RunPass(passes_[last_], plans_[last_], resources, [&](const Batch& batch) {
      Report(last_, batch.first_slot);
      return sink(batch.first_slot, NodesIn(batch), batch.rows);
    });
  }

  const StoredGraph& graph_;
  const Layout& layout_;
  const Model& model_;
  Workspace& workspace_;
  const std::vector<Pass>& passes_;
  const int64_t first_;
  const int64_t last_;
  const int scratch_width_;
  std::vector<Plan> plans_;
  int threads_ = 1;
  std::atomic<bool> flushing_ = false;
  std::future<absl::Status> settling_;  // Last, since it uses the rest until it is destroyed.
};

}  // namespace

absl::StatusOr<ForwardReport> Forward(const StoredGraph& graph, const Model& model, Workspace& workspace,
                                      SinkNeeds needs, const RowSink& sink) {
  return ForwardRunner(graph, model, workspace).Run(needs, sink);
}

absl::Status ForgetLayers(const Workspace& workspace) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(workspace.folder));
  for (const std::string& name : names) {
    if (name.starts_with(kLayerPrefix)) RemoveTree(workspace.folder / name);
  }
  return absl::OkStatus();
}

}  // namespace orrery::gnn
