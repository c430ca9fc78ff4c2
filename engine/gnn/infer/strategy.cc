#include "engine/gnn/infer/strategy.h"

#include <algorithm>

#include "base/text.h"
#include "engine/gnn/graph/row_writer.h"
#include "engine/gnn/infer/pass.h"

namespace orrery::gnn {
namespace {

// What a thread needs beyond its scratch tiles: those that oneDNN allocates, and a stack.
constexpr int kTemporaryTiles = 4;
constexpr Bytes kThreadBytes = 2 * kMiB;

// What the publisher adds to each row on disk, and holds in memory for its buffers and for each block's index entry.
constexpr Bytes kPublishedRowOverhead = 24;
constexpr Bytes kPublisherBuffers = 8 * kMiB;
constexpr Bytes kIndexBytesPerBlock = 64;
constexpr Bytes kLargestPublishedBlock = 256 * kKiB;
constexpr int64_t kMostPublishedBlocks = 1 << 19;  // Unless they are of the largest size.

// In bytes read. An SSD sustains writes at half its rate of reads, or less.
constexpr int64_t kWriteCost = 2;

constexpr size_t kLongestListOfMethods = 240;

Bytes PublishedBytes(int64_t nodes, int width) {
  return nodes * (width * Bytes{sizeof(float)} + kPublishedRowOverhead);
}

PassShape ShapeOf(const Layout& layout, const Model& model, int64_t number) {
  const auto stored_by = [&](int64_t k) {
    if (k < 0 || model.passes[k].is_idle) return layout.feature_precision;
    return k + 1 == std::ssize(model.passes) ? Precision::kFloat32 : model.precision;
  };
  return {model.passes[number], stored_by(number - 1), stored_by(number)};
}

// For the threads beyond the first. It is the same on any machine, so that the plans, and with them the sums, are too.
Bytes MemoryForThreads(Bytes spare, Bytes per_thread) {
  return std::min(std::clamp(3 * per_thread, spare / 12, spare / 4), 63 * per_thread);
}

// Whether halos can be read from the file of features as it is.
bool FeaturesServeHalos(const Layout& layout) { return layout.features_have_halos || layout.halo_rows == 0; }

Plan CheapestPlan(const GraphShape& graph, const PassShape& shape, bool reads_features, Bytes bytes) {
  if (shape.pass.layer == nullptr) return *MakePlan(graph, shape, Method::kNone, bytes);
  if (std::optional<Plan> plan = MakePlan(graph, shape, Method::kMemory, bytes)) return *std::move(plan);
  Plan halos = *MakePlan(graph, shape, Method::kHalos, bytes);
  Plan scans = *MakePlan(graph, shape, Method::kScans, bytes);
  int64_t rows_to_make_halos = kWriteCost * graph.layout.halo_rows;
  if (reads_features) {
    // A pass would have to copy them.
    const int64_t copy = (1 + kWriteCost) * graph.layout.slots;
    rows_to_make_halos = FeaturesServeHalos(graph.layout) ? 0 : rows_to_make_halos + copy;
  }
  if (halos.read_bytes + rows_to_make_halos * shape.source_row() < scans.read_bytes) return halos;
  return scans;
}

std::string MethodOf(const Plan& plan) {
  if (plan.method == Method::kNone) return "by itself";
  if (plan.method == Method::kMemory) return "in memory";
  if (plan.method == Method::kScans) return "by " + Counted(plan.scans, "scan");
  return plan.scans == 0 ? "by halos" : "by halos and " + Counted(plan.scans, "scan");
}

}  // namespace

Bytes PublishedBlockBytes(int64_t nodes, int width) {
  return std::min(RoundUp(CeilDiv(PublishedBytes(nodes, width), kMostPublishedBlocks), kBlockBytes),
                  kLargestPublishedBlock);
}

SinkNeeds NeedsToPublish(int64_t nodes, int width) {
  const Bytes published = PublishedBytes(nodes, width);
  return {kPublisherBuffers, published / PublishedBlockBytes(nodes, width) * kIndexBytesPerBlock, published};
}

absl::StatusOr<Strategy> ChooseStrategy(const GraphShape& graph, const Model& model, const Workspace& workspace,
                                        SinkNeeds needs) {
  const Layout& layout = graph.layout;
  const int last = static_cast<int>(model.passes.size()) - 1;
  const Bytes least_writer = RowWriter::MemoryFor(layout, 0);
  Strategy strategy;
  Bytes smallest = 0;
  for (int k = 0; k <= last; ++k) {
    const PassShape shape = ShapeOf(layout, model, k);
    smallest = std::max(smallest, SmallestPlan(graph, shape) + (k == last ? needs.last_pass_memory : least_writer));
    strategy.scratch_floats = std::max(strategy.scratch_floats, ScratchFloats(shape));
  }
  const Bytes per_thread = strategy.scratch_floats * Bytes{sizeof(float)} +
                           kTileRows * (kTemporaryTiles * RowBytes(model.widest)) + kThreadBytes;
  const Bytes fixed = kProcessBytes + model.memory + graph.tiles.bytes() + needs.memory + per_thread;
  // With less than this, a partition's sources would be read again for every few tiles.
  const Bytes worthwhile = layout.slots / std::ssize(layout.parts) * RowBytes(model.widest) / 4;
  RETURN_IF_ERROR(workspace.RequireMemory(fixed + smallest + worthwhile, "run this model on this graph"));
  Bytes spare = workspace.memory - fixed - smallest;
  const Bytes for_threads = MemoryForThreads(spare, per_thread);
  strategy.threads = static_cast<int>(std::min<int64_t>(workspace.threads, 1 + for_threads / per_thread));
  spare -= for_threads;

  // From the last to the first, since each must write what the next has chosen to read.
  std::vector<PlannedPass> backwards;
  for (int k = last; k >= 0; --k) {
    const PassShape shape = ShapeOf(layout, model, k);
    const bool writes_halos = k < last && backwards.back().input.has_halos;
    if (shape.pass.is_idle && (!writes_halos || FeaturesServeHalos(layout))) break;
    PlannedPass pass = {.number = k, .shape = shape, .output = {shape.pass.output_width, shape.output, writes_halos}};
    pass.writer_memory = writes_halos ? RowWriter::MemoryFor(layout, spare) : 0;
    const Bytes bytes = smallest + spare - (k == last ? needs.last_pass_memory : pass.writer_memory);
    pass.plan = CheapestPlan(graph, shape, k == 1 && model.passes[0].is_idle, bytes);
    pass.input = {shape.pass.source_width, shape.input, pass.plan.method == Method::kHalos};
    pass.kept_offset = layout.RowsBytes(pass.output);
    pass.kept_end = pass.kept_offset + layout.slots * shape.output_kept_row();
    pass.written_bytes = k == last ? needs.disk : pass.kept_end + (model.passes[k + 1].standardizes ? kBlockBytes : 0);
    backwards.push_back(std::move(pass));
  }
  strategy.passes = std::vector(std::make_move_iterator(backwards.rbegin()), std::make_move_iterator(backwards.rend()));
  return strategy;
}

std::string DescribePasses(std::span<const PlannedPass> passes) {
  Bytes read = 0;
  Bytes written = 0;
  std::string methods;
  for (size_t first = 0, next = 0; first < passes.size(); first = next) {
    const std::string method = MethodOf(passes[first].plan);
    const int number = passes[first].number;
    do {
      read += passes[next].plan.read_bytes;
      written += passes[next].written_bytes;
      ++next;
    } while (next < passes.size() && number > 0 && MethodOf(passes[next].plan) == method);
    if (number == 0 || methods.ends_with("...")) continue;
    const std::string layers = next == first + 1 ? absl::StrCat("layer ", number)
                                                 : absl::StrCat("layers ", number, "-", passes[next - 1].number);
    const std::string text = absl::StrCat(layers, " ", method);
    absl::StrAppend(&methods, methods.empty() ? "" : ", ",
                    methods.size() + text.size() < kLongestListOfMethods ? text : "...");
  }
  return absl::StrCat(methods, methods.empty() ? "" : "; ", FormatBytes(read), " to read, ", FormatBytes(written),
                      " to write");
}

}  // namespace orrery::gnn
