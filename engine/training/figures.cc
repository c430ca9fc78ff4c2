#include "engine/training/figures.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_format.h"
#include "base/text.h"
#include "engine/document/scalars.h"
#include "engine/training/layout_text.h"
#include "engine/training/memory.h"
#include "engine/training/schedule.h"
#include "orrery/v1/training.pb.h"

namespace orrery::training {
namespace {

// Sums time and traffic over one GPU of each stage.
class Tally final : public StepClock {
 public:
  struct Exchanges {
    double count = 0;
    double bytes = 0;
    double ns = 0;
  };

  struct SentBytes {
    double local = 0;
    double network = 0;
  };

  explicit Tally(const Layout& layout) : StepClock(layout.pp), sent(layout.pp), layout_(layout) {}

  void Run(uint32_t stage, const Sequence& sequence) override {
    sequence.Walk([this](Activity activity, Nanos time) { Spend(activity, time); });
    Spend(Activity::kHost, sequence.launch - sequence.busy);
    Count(stage, sequence);
    StepClock::Run(stage, sequence);
  }

  Handle Start(uint32_t stage, const Sequence& sequence) override {
    Count(stage, sequence);
    return StepClock::Start(stage, sequence);
  }

  void Await(uint32_t stage, Handle started) override {
    Spend(Activity::kData, started - now(stage));
    StepClock::Await(stage, started);
  }

  Handle Send(const Transfer& transfer) override {
    Note(transfer.from, transfer.message, 1);
    if (transfer.blocks) Spend(Activity::kPipeline, transfer.message.duration);
    return StepClock::Send(transfer);
  }

  void Receive(const Transfer& transfer, Handle arrival) override {
    Spend(Activity::kBubble, arrival - now(transfer.to));
    StepClock::Receive(transfer, arrival);
  }

  void Spend(Activity activity, Nanos time) {
    ns[static_cast<size_t>(activity)] += static_cast<double>(std::max<Nanos>(time, 0));
  }

  std::array<double, kActivityNames.size()> ns{};
  std::map<std::pair<Activity, std::string_view>, Exchanges> exchanges;
  std::vector<SentBytes> sent;  // by stage

 private:
  void Count(uint32_t stage, const Sequence& sequence) {
    for (const Piece& piece : sequence.pieces) {
      if (piece.is_collective()) Note(stage, piece, BusFactor(piece.kind, layout_.ShapeOf(piece.role()).size));
    }
  }

  void Note(uint32_t stage, const Piece& piece, double bus_factor) {
    sent[stage].local += piece.local_bytes;
    sent[stage].network += piece.network_bytes;
    Exchanges& sum = exchanges[{piece.activity, piece.name}];
    ++sum.count;
    sum.bytes += bus_factor * static_cast<double>(piece.size);
    sum.ns += static_cast<double>(piece.duration);
  }

  const Layout& layout_;
};

class PassWriter final : public StepClock {
 public:
  explicit PassWriter(uint32_t stages) : StepClock(stages), begun_(stages) {
    for (uint32_t stage = 0; stage < stages; ++stage) {
      absl::StrAppendFormat(&events_, R"(%s{"ph":"M","name":"process_name","pid":%d,"args":{"name":"stage %d"}})",
                            stage == 0 ? "" : ",\n", stage + 1, stage);
    }
  }

  void BeginPass(uint32_t stage) override { begun_[stage] = now(stage); }

  void EndPass(uint32_t stage, const Pass& pass) override {
    constexpr std::string_view kDirections[] = {"forward", "backward", "backward", "weight gradients"};
    const std::string_view direction = pass.paired ? "forward and backward" : NameIn(kDirections, pass.kind);
    events_ += ",\n";
    absl::StrAppendFormat(&events_, R"({"ph":"X","name":"%s %d","cat":"%s","pid":%d,"tid":%d,"ts":%.3f,"dur":%.3f})",
                          direction, pass.micro_batch, direction, stage + 1, stage + 1,
                          static_cast<double>(begun_[stage]) / 1e3,
                          static_cast<double>(now(stage) - begun_[stage]) / 1e3);
  }

  std::string Json() const { return absl::StrCat("{\"traceEvents\":[\n", events_, "\n]}\n"); }

 private:
  std::vector<Nanos> begun_;
  std::string events_;
};

Bytes WholeBytes(double bytes) { return std::llround(std::min(bytes, 0x1p62)); }

void AddBreakdown(const Tally& tally, uint32_t stages, Nanos step, v1::TrainingFigures& figures) {
  std::vector<std::pair<double, std::string_view>> shares;
  shares.reserve(kActivityNames.size() + 1);
  for (size_t i = 0; i < kActivityNames.size(); ++i) shares.emplace_back(tally.ns[i] / stages, kActivityNames[i]);
  shares.emplace_back(static_cast<double>(step - tally.end()), "interference");
  std::ranges::sort(shares, std::greater());
  for (const auto& [ns, name] : shares) {
    if (ns == 0) continue;
    v1::TimeShare& share = *figures.add_breakdown();
    share.set_name(name);
    share.set_time_ms(ns / 1e6);
  }
}

void AddTraffic(const Tally& tally, const Layout& layout, v1::TrainingFigures& figures) {
  for (const auto& [key, sum] : tally.exchanges) {
    v1::TrainingTraffic& traffic = *figures.add_traffic();
    traffic.set_group(kActivityNames[static_cast<size_t>(key.first)]);
    traffic.set_kind(key.second);
    traffic.set_ranks(key.first == Activity::kPipeline ? 2 : layout.ShapeOf(static_cast<Role>(key.first)).size);
    traffic.set_count(sum.count / layout.pp);
    traffic.set_sent_bytes(sum.bytes / layout.pp);
    traffic.set_time_ms(sum.ns / layout.pp / 1e6);
  }
}

void AddMemory(const Recipe& recipe, const Blocks& blocks, v1::TrainingFigures& figures) {
  const std::vector<StageMemory> stages = MemoryOf(recipe, blocks);
  for (const StageMemory& memory : stages) {
    v1::StageFigures& stage = *figures.add_stages();
    stage.set_memory_bytes(WholeBytes(memory.total()));
    stage.set_weight_bytes(WholeBytes(memory.weights));
    stage.set_gradient_bytes(WholeBytes(memory.gradients));
    stage.set_optimizer_bytes(WholeBytes(memory.optimizer));
    stage.set_activation_bytes(WholeBytes(memory.activations));
    stage.set_temporary_bytes(WholeBytes(memory.temporaries));
  }
  for (uint32_t chunk = 0; chunk < recipe.layout.chunks(); ++chunk) {
    v1::StageFigures& stage = *figures.mutable_stages(static_cast<int>(recipe.layout.StageOf(chunk)));
    stage.set_layers(stage.layers() + recipe.layout.LayersIn(chunk, recipe.model));
  }
  figures.set_memory_bytes(WholeBytes(PeakOf(stages)));
  figures.set_memory_limit_bytes(WholeBytes(UsableMemory(recipe)));
  figures.set_fits(figures.memory_bytes() <= figures.memory_limit_bytes());
}

}  // namespace

void DescribeStep(const Recipe& recipe, const Blocks& blocks, const Program& program, Nanos step, bool on_own_network,
                  v1::TrainingFigures& figures) {
  const auto& [model, framework, hardware, layout] = recipe;
  Tally tally(layout);
  Schedule(program, tally);
  for (uint32_t stage = 0; stage < layout.pp; ++stage) tally.Spend(Activity::kBubble, tally.end() - tally.now(stage));

  const auto step_ns = static_cast<double>(step);
  const double tokens = static_cast<double>(model.sequence) * layout.global_batch();
  const double flops = tokens * model.FlopsPerToken(layout.predictions, /*frozen=*/layout.lora_rank > 0);
  const double flops_per_ns = flops / step_ns / layout.world();
  figures.set_model(ToValidUtf8(model.name));
  figures.set_cluster(ToValidUtf8(hardware.name));
  figures.set_framework(ToValidUtf8(framework.name));
  Describe(layout, *figures.mutable_layout());
  figures.set_sequence_length(static_cast<uint32_t>(model.sequence));
  figures.set_parameters(model.Parameters());
  figures.set_model_flops(flops);
  figures.set_tokens_per_second(tokens / step_ns * 1e9);
  figures.set_tflops_per_gpu(flops_per_ns / 1e3);
  figures.set_mfu(flops_per_ns / hardware.Peak(Precision::kBf16));
  figures.set_bubble(tally.ns[static_cast<size_t>(Activity::kBubble)] / layout.pp / step_ns);
  AddBreakdown(tally, layout.pp, step, figures);
  AddTraffic(tally, layout, figures);
  AddMemory(recipe, blocks, figures);
  for (int i = 0; i < figures.stages_size(); ++i) {
    v1::StageFigures& stage = *figures.mutable_stages(i);
    stage.set_host_link_bytes(tally.sent[i].local);
    stage.set_network_bytes(tally.sent[i].network);
    if (!on_own_network) continue;
    stage.set_host_link_utilization(tally.sent[i].local / hardware.link_rate / step_ns);
    stage.set_network_utilization(tally.sent[i].network * hardware.host_gpus / hardware.host_network_rate / step_ns);
  }
}

std::optional<std::string> PipelineTimeline(const Program& program) {
  constexpr uint64_t kMostPasses = 20'000;
  if (uint64_t{2} * program.layout.micro_batches * program.layout.chunks() > kMostPasses) return std::nullopt;
  PassWriter writer(program.layout.pp);
  Schedule(program, writer);
  return writer.Json();
}

}  // namespace orrery::training
