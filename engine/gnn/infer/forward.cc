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

class ForwardRunner {
 public:
  ForwardRunner(const StoredGraph& graph, const Strategy& strategy, Workspace& workspace)
      : graph_(graph),
        layout_(graph.layout),
        strategy_(strategy),
        workspace_(workspace),
        passes_(strategy.passes),
        last_(std::ssize(passes_) - 1) {}

  absl::StatusOr<ForwardReport> Run(const RowSink& sink) {
    ASSIGN_OR_RETURN(const int64_t start, FindStart());
    RETURN_IF_ERROR(CheckDisk(start));
    ForwardReport report = {.plan = DescribePasses(std::span(passes_).subspan(start)),
                            .resumed_layers = std::max(0, passes_[start].number - 1)};
    workspace_.announce(report.plan);
    Bytes largest = 0;
    for (const PlannedPass& pass : passes_) {
      largest = std::max(largest, pass.plan.total_bytes());
      report.split_parts = std::max(report.split_parts, pass.plan.split_parts);
    }
    const Array<char> memory(largest);
    std::vector<Array<float>> scratch;
    scratch.reserve(strategy_.threads);
    for (int i = 0; i < strategy_.threads; ++i) scratch.emplace_back(strategy_.scratch_floats);
    Crew crew(strategy_.threads);
    const Path first_input = start == 0 ? graph_.folder / kFeaturesFile : OutputOf(start - 1);
    ASSIGN_OR_RETURN(BlockFile input, BlockFile::Open(workspace_, first_input));
    for (int64_t k = start; k <= last_; ++k) {
      Report(k, 0);
      const PlannedPass& pass = passes_[k];
      PassReport& took = report.passes.emplace_back(
          PassReport{pass.number, pass.plan.method, pass.plan.scans, pass.plan.read_bytes, pass.written_bytes});
      const Stopwatch stopwatch;
      const Bytes read_before = workspace_.read_bytes;
      // What this pass does not need is planned for its writer or for the sink.
      ReleasePages(memory.data() + pass.plan.total_bytes(), largest - pass.plan.total_bytes());
      ASSIGN_OR_RETURN(const Moments moments, pass.shape.pass.standardizes ? ReadMoments(k - 1, input) : Moments());
      const PassResources resources = {graph_, input, pass.input, memory.data(), crew, scratch, took.computing_seconds,
                                       moments};
      if (k == last_) {
        RETURN_IF_ERROR(RunToSink(resources, sink));
        RETURN_IF_ERROR(AwaitSettling());
      } else {
        ASSIGN_OR_RETURN(BlockFile output, RunToFile(k, resources));
        ASSIGN_OR_RETURN(BlockFile next_input, BlockFile::Open(workspace_, output.path()));
        const bool has_room = workspace_.RequireDisk(passes_[k + 1].written_bytes, "").ok();
        // Freeing gigabytes can hold up the disk for seconds, so near the end that is left to the workspace's owner.
        const bool frees = k > 0 && (k + 1 < last_ || !has_room);
        RETURN_IF_ERROR(Settle(k, std::move(output), std::exchange(input, std::move(next_input)), frees));
        if (!has_room) RETURN_IF_ERROR(AwaitSettling());
      }
      took.seconds = stopwatch.seconds();
      took.read_bytes = workspace_.read_bytes - read_before;
    }
    return report;
  }

 private:
  // The shape is in the name in case a later release, which takes up the job, arranges the passes differently.
  Path OutputOf(int64_t k) const {
    const PlannedPass& pass = passes_[k];
    constexpr std::array kPrecisions = {"", ".fp16", ".bf16"};
    return workspace_.folder /
           absl::StrCat(kLayerPrefix, pass.number, ".", pass.output.width, "+", pass.shape.pass.output_kept_width,
                        kPrecisions[static_cast<int>(pass.output.precision)], pass.output.has_halos ? ".halos" : "");
  }

  // They are the last block of a pass's output, so that a run which carries on from it has them too.
  absl::StatusOr<Moments> ReadMoments(int64_t k, const BlockFile& output) const {
    const Array<Moments> block(kBlockBytes / sizeof(Moments));
    RETURN_IF_ERROR(output.Read(passes_[k].kept_end, block.data(), kBlockBytes));
    return block[0];
  }

  absl::Status WriteMoments(int64_t k, const BlockFile& output, Moments moments) const {
    const Array<Moments> block(kBlockBytes / sizeof(Moments));
    block[0] = moments;
    return output.Write(passes_[k].kept_end, block.data(), kBlockBytes);
  }

  // The rest of its slots are padding.
  int64_t NodesIn(const Batch& batch) const {
    const Part& part = layout_.parts[batch.part];
    return std::min(batch.slots, part.first_slot + part.nodes - batch.first_slot);
  }

  // Also removes all that the run will not need.
  absl::StatusOr<int64_t> FindStart() const {
    ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(workspace_.folder));
    int64_t start = last_;
    while (start > 0 && std::ranges::count(names, OutputOf(start - 1).filename().native()) == 0) --start;
    for (const std::string& name : names) {
      const Path path = workspace_.folder / name;
      if (name.starts_with(kLayerPrefix) && (start == 0 || path != OutputOf(start - 1))) RemoveTree(path);
    }
    return start;
  }

  // A pass needs its input and its output at once.
  absl::Status CheckDisk(int64_t start) const {
    const Bytes present = start > 0 ? passes_[start - 1].written_bytes : 0;
    Bytes input = present;
    Bytes peak = 0;
    for (int64_t k = start; k <= last_; ++k) {
      const Bytes output = passes_[k].written_bytes;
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
    const int layer = passes_[k].number;
    const int layers = passes_[last_].number;
    if (layer > 0) return absl::StrCat("layer ", layer, " of ", layers);
    return layers > 0 ? "preparing layer 1" : "computing rows";
  }

  // A layer is shown only once a crash could no longer lose the one before.
  void Report(int64_t k, int64_t slots_done) const {
    if (flushing_) return;
    workspace_.progress(StageOf(k), static_cast<double>(slots_done) / static_cast<double>(layout_.slots));
  }

  absl::StatusOr<BlockFile> RunToFile(int64_t k, const PassResources& resources) {
    const PlannedPass& pass = passes_[k];
    const Path draft = OutputOf(k).native() + ".part";
    ASSIGN_OR_RETURN(BlockFile file, BlockFile::Create(workspace_, draft, pass.written_bytes));
    ASSIGN_OR_RETURN(const std::unique_ptr<RowWriter> writer,
                     RowWriter::Create(graph_.folder, layout_, file, pass.output, pass.writer_memory));
    const bool sums_up = passes_[k + 1].shape.pass.standardizes;
    MomentSums sums(pass.output.width);
    std::vector<float> row(pass.output.width);
    const auto store = [&](const Batch& batch) {
      Report(k, batch.first_slot);
      for (int64_t node = 0; sums_up && node < NodesIn(batch); ++node) {
        Widen(pass.output.precision, batch.rows + node * pass.output.row_bytes(), row);
        sums.Add({row.data(), pass.output.width}, 1);
      }
      const Bytes kept_row = pass.shape.output_kept_row();
      RETURN_IF_ERROR(file.Write(pass.kept_offset + batch.first_slot * kept_row, batch.kept, batch.slots * kept_row));
      return writer->Append(batch.first_slot, batch.slots, batch.rows);
    };
    RETURN_IF_ERROR(RunPass(pass.shape, pass.plan, resources, store));
    RETURN_IF_ERROR(writer->Finish());
    if (sums_up) RETURN_IF_ERROR(WriteMoments(k, file, sums.Finish()));
    return file;
  }

  absl::Status RunToSink(const PassResources& resources, const RowSink& sink) {
    const PlannedPass& pass = passes_[last_];
    return RunPass(pass.shape, pass.plan, resources, [&](const Batch& batch) {
      Report(last_, batch.first_slot);
      return sink(batch.first_slot, NodesIn(batch), {reinterpret_cast<float*>(batch.rows), pass.output.width});
    });
  }

  const StoredGraph& graph_;
  const Layout& layout_;
  const Strategy& strategy_;
  Workspace& workspace_;
  const std::vector<PlannedPass>& passes_;
  const int64_t last_;
  std::atomic<bool> flushing_ = false;
  std::future<absl::Status> settling_;  // Last, since it uses the rest until it is destroyed.
};

}  // namespace

absl::StatusOr<ForwardReport> Forward(const StoredGraph& graph, const Model& model, Workspace& workspace,
                                      SinkNeeds needs, const RowSink& sink) {
  ASSIGN_OR_RETURN(const Strategy strategy, ChooseStrategy(graph, model, workspace, needs));
  return ForwardRunner(graph, strategy, workspace).Run(sink);
}

absl::Status ForgetLayers(const Workspace& workspace) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(workspace.folder));
  for (const std::string& name : names) {
    if (name.starts_with(kLayerPrefix)) RemoveTree(workspace.folder / name);
  }
  return absl::OkStatus();
}

}  // namespace orrery::gnn
