// The names are those of Megatron-LM and Megatron-Bridge of August 2026, and of torchtitan 0.2.1.
#include "engine/training/launch.h"

#include <algorithm>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "engine/document/scalars.h"
#include "engine/training/layout_text.h"
#include "orrery/v1/training.pb.h"

namespace orrery::training {
namespace {

using Obstacle = std::pair<bool, std::string_view>;

std::string_view First(std::initializer_list<Obstacle> obstacles) {
  const auto* found = std::ranges::find(obstacles, true, &Obstacle::first);
  return found == obstacles.end() ? "" : found->second;
}

bool SplitsEvenly(const Recipe& recipe) {
  for (uint32_t chunk = 1; chunk < recipe.layout.chunks(); ++chunk) {
    if (recipe.layout.LayersIn(chunk, recipe.model) != recipe.layout.LayersIn(0, recipe.model)) return false;
  }
  return true;
}

bool HasLayer(const Model& model, auto is_such) { return std::ranges::any_of(model.kinds, is_such); }

// Transformer Engine's ring has no windows, and only its all-to-all has sinks.
bool CanShareAttention(const Model& model, ContextExchange exchange) {
  return !HasLayer(model, [&](const Layer& layer) {
    if (!layer.attention || exchange == ContextExchange::kAllToAll) return false;
    const int64_t window = layer.attention->window;
    return layer.attention->sinks || (exchange == ContextExchange::kRing && window > 0 && window < model.sequence);
  });
}

std::string_view UnsupportedByMegatronCore(const Recipe& recipe) {
  const Layout& layout = recipe.layout;
  const Model& model = recipe.model;
  const bool experts = model.experts() != nullptr;
  const bool latent = HasLayer(model, [](const Layer& l) { return l.attention && l.attention->kv_rank > 0; });
  const bool mamba = HasLayer(model, [](const Layer& l) { return l.recurrence && l.norms == 1; });
  const bool odd_width = HasLayer(model, [&](const Layer& l) {
    return (l.feed_forward && l.feed_forward->width % layout.tp != 0) ||
           (l.experts && l.experts->each.width % layout.etp != 0) ||
           (l.recurrence && l.recurrence->key_heads % layout.tp != 0);
  });
  return First({
      {layout.schedule != PipelineSchedule::k1F1B, "a `schedule` other than 1f1b"},
      {layout.lora_rank > 0 && recipe.framework.launcher == Launcher::kMegatron, "`lora_rank`"},
      {layout.zero > 1 && layout.pp > 1, "`zero` 2 or 3 in a pipeline"},
      {layout.pp_overlap && layout.interleave == 1, "`pp_overlap` without `interleave`"},
      {layout.ep_overlap && layout.pp > 1 && layout.interleave == 1, "`ep_overlap` without `interleave`"},
      {layout.ep_overlap && (layout.recompute == Recompute::kFull || (layout.recomputed & kMoeModule) != 0),
       "`ep_overlap` while experts are recomputed"},
      {layout.ep_overlap && layout.predictions > 1, "`ep_overlap` with `mtp` above 1"},
      {experts && layout.tp > 1 && !layout.sequence_parallel, "experts and `tp` without `sequence_parallel`"},
      {!experts && (layout.recomputed & kActivationModule) != 0, "`recompute_modules` act without experts"},
      {!latent && (layout.recomputed & kQkvModule) != 0, "`recompute_modules` qkv without latent attention"},
      {layout.offload && layout.zero == 0, "`offload_optimizer` without `zero`"},
      {layout.cp > 1 && model.sequence % (int64_t{2} * layout.cp) != 0, "a `cp` that does not divide half a sequence"},
      {layout.cp > 1 && !CanShareAttention(model, layout.context_exchange), "this `cp_comm` with windows or sinks"},
      {layout.loss == Loss::kInPlace && recipe.framework.launcher == Launcher::kMegatron, "`loss` in-place"},
      {mamba && (!SplitsEvenly(recipe) || layout.interleave > 1), "uneven stages or `interleave` with Mamba"},
      {odd_width, "a `tp` or `etp` that does not divide a layer"},
  });
}

std::string_view UnsupportedByTorchtitan(const Recipe& recipe) {
  const Layout& layout = recipe.layout;
  const bool repeats_keys =
      HasLayer(recipe.model, [&](const Layer& l) { return l.attention && l.attention->kv_heads < layout.tp; });
  return First({
      {layout.zero == 1, "`zero` 1"},
      {layout.zero == 0 && layout.stage_size() != layout.dp, "`zero` 0 with `tp` or `cp`"},
      {layout.tp > 1 && !layout.sequence_parallel, "`tp` without `sequence_parallel`"},
      {repeats_keys, "a `tp` above the key/value heads"},
      {layout.etp != 1 && layout.etp != layout.tp, "an `etp` other than 1 or `tp`"},
      {layout.ep > 1 && (layout.zero == 0 || layout.ep * layout.etp % (layout.tp * layout.cp) != 0),
       "an `ep` that does not take in all of `tp` and `cp`"},
      {layout.dispatcher == Dispatcher::kDeepEp && layout.etp > 1, "`dispatcher` deepep with `etp`"},
      {layout.context_exchange == ContextExchange::kAllToAll, "`cp_comm` a2a"},
      {layout.recompute == Recompute::kSelective || layout.recomputed != 0, "recomputation by module"},
      {layout.ep_overlap && layout.schedule != PipelineSchedule::kDualPipe, "`ep_overlap` without dualpipe"},
      {layout.schedule == PipelineSchedule::kZeroBubble && layout.interleave == 1, "zero-bubble without `interleave`"},
      {layout.schedule == PipelineSchedule::kGpipe && layout.interleave > 1, "gpipe with `interleave`"},
      {layout.micro_batches < layout.pp, "fewer micro-batches than stages"},
      {layout.precision == Precision::kNvFp4, "`precision` nvfp4"},
      {layout.predictions > 0, "`mtp`"},
      {layout.loss != Loss::kPlain, "a `loss` other than plain"},
      {layout.lora_rank > 0, "`lora_rank`"},
      {layout.offload, "`offload_optimizer`"},
  });
}

// Such as "Et*3|t*4|tmL". Empty if the framework's own split is the same.
std::string MegatronStages(const Recipe& recipe) {
  const Layout& layout = recipe.layout;
  if (SplitsEvenly(recipe)) return "";
  std::vector<std::string> chunks;
  for (uint32_t chunk = 0; chunk < layout.chunks(); ++chunk) {
    const uint32_t layers = layout.LayersIn(chunk, recipe.model);
    chunks.push_back(layers > 2 ? absl::StrCat("t*", layers) : std::string(layers, 't'));
  }
  return absl::StrCat("E", absl::StrJoin(chunks, "|"), std::string(layout.predictions, 'm'), "L");
}

std::vector<std::string_view> MegatronModules(const Layout& layout) {
  const Modules modules = layout.recomputed | (layout.recompute == Recompute::kSelective ? kAttentionModule : 0);
  return NamesOf(modules, kMegatronModuleNames);
}

std::string_view MegatronContextExchange(const Layout& layout) {
  constexpr std::string_view kNames[] = {"p2p", "a2a", "all_gather"};
  return NameIn(kNames, layout.context_exchange);
}

constexpr std::string_view kShardingStrategies[] = {"no_shard", "optim", "optim_grads", "optim_grads_params"};

class Settings {
 public:
  void Add(bool applies, const auto&... parts) {
    if (applies) all_.push_back(absl::StrCat(parts...));
  }
  std::string Joined(std::string_view separator) const { return absl::StrJoin(all_, separator); }

 private:
  std::vector<std::string> all_;
};

std::string MegatronFlags(const Recipe& recipe) {
  constexpr std::string_view kPrecisions[] = {"", " --fp8-format hybrid --fp8-recipe tensorwise",
                                              " --fp8-format e4m3 --fp8-recipe mxfp8",
                                              " --fp4-format e2m1 --fp4-recipe nvfp4"};
  const Layout& layout = recipe.layout;
  const Framework& framework = recipe.framework;
  const bool experts = recipe.model.experts() != nullptr;
  const std::string stages = MegatronStages(recipe);
  const std::vector<std::string_view> modules = MegatronModules(layout);
  Settings out;
  out.Add(true, "--tensor-model-parallel-size ", layout.tp, " --pipeline-model-parallel-size ", layout.pp);
  out.Add(!stages.empty(), "--pipeline-model-parallel-layout '", stages, "'");
  out.Add(stages.empty() && layout.interleave > 1, "--num-virtual-stages-per-pipeline-rank ", layout.interleave);
  out.Add(layout.interleave > 1 && !layout.pp_overlap, "--no-overlap-p2p-communication");
  out.Add(layout.cp > 1, "--context-parallel-size ", layout.cp, " --cp-comm-type ", MegatronContextExchange(layout));
  out.Add(layout.sequence_parallel, "--sequence-parallel");
  out.Add(layout.tp_overlap, "--tp-comm-overlap");
  out.Add(experts, "--expert-model-parallel-size ", layout.ep, " --expert-tensor-parallel-size ", layout.etp,
          " --moe-grouped-gemm --moe-permute-fusion --moe-token-dispatcher-type ",
          layout.dispatcher == Dispatcher::kDeepEp ? "flex --moe-flex-dispatcher-backend deepep --moe-router-dtype fp32"
                                                   : "alltoall");
  out.Add(layout.ep_overlap, "--overlap-moe-expert-parallel-comm");
  out.Add(layout.predictions > 0, "--mtp-num-layers ", layout.predictions);
  out.Add(true, "--seq-length ", recipe.model.sequence, " --micro-batch-size ", layout.micro_batch,
          " --global-batch-size ", layout.global_batch(), " --bf16", NameIn(kPrecisions, layout.precision));
  out.Add(layout.precision == Precision::kFp8 && framework.narrow_weights && layout.zero > 0, "--fp8-param-gather");
  out.Add(framework.gradient_bytes == kValueBytes, "--grad-reduce-in-bf16");
  out.Add(layout.zero > 0, "--use-distributed-optimizer");
  out.Add(layout.zero > 1, "--use-megatron-fsdp --ckpt-format fsdp_dtensor --data-parallel-sharding-strategy ",
          kShardingStrategies[layout.zero]);
  out.Add(layout.overlap, "--overlap-grad-reduce", layout.zero > 0 ? " --overlap-param-gather" : "");
  out.Add(layout.offload, "--optimizer-cpu-offload --use-precision-aware-optimizer");
  out.Add(layout.recompute == Recompute::kFull,
          "--recompute-granularity full --recompute-method uniform --recompute-num-layers 1");
  out.Add(!modules.empty(), "--recompute-granularity selective --recompute-modules ", absl::StrJoin(modules, " "));
  out.Add(layout.loss == Loss::kFused, "--cross-entropy-loss-fusion --cross-entropy-fusion-impl native");
  out.Add(!framework.fused_accumulation, "--no-gradient-accumulation-fusion");
  return out.Joined(" ");
}

// A recipe brings a layout of its own, so every choice is stated. It is Python, since an override on the command line
// cannot reach into a mixed_precision that is a name, or a comm_overlap that is None.
std::string NemoConfig(const Recipe& recipe) {
  constexpr std::string_view kPrecisions[] = {"bf16_mixed", "bf16_with_fp8_current_scaling_mixed",
                                              "bf16_with_mxfp8_mixed", "bf16_with_nvfp4_mixed"};
  const Layout& layout = recipe.layout;
  const auto is = [](bool on) { return on ? "True" : "False"; };
  const auto text = [](std::string_view value) { return value.empty() ? "None" : absl::StrCat("\"", value, "\""); };
  const std::vector<std::string_view> modules = MegatronModules(layout);
  const bool full = layout.recompute == Recompute::kFull;
  const bool deep = layout.dispatcher == Dispatcher::kDeepEp;
  Settings out;
  const auto set = [&](std::string_view key, const auto& value) { out.Add(true, "cfg.", key, " = ", value); };
  out.Add(true, "from megatron.bridge.training.comm_overlap import CommOverlapConfig");
  out.Add(true, "from megatron.bridge.training.mixed_precision import get_mixed_precision_config");
  set("model.tensor_model_parallel_size", layout.tp);
  set("model.pipeline_model_parallel_size", layout.pp);
  set("model.virtual_pipeline_model_parallel_size", layout.interleave > 1 ? absl::StrCat(layout.interleave) : "None");
  set("model.pipeline_model_parallel_layout", text(MegatronStages(recipe)));
  set("model.context_parallel_size", layout.cp);
  if (layout.cp > 1) set("model.cp_comm_type", text(MegatronContextExchange(layout)));
  set("model.sequence_parallel", is(layout.sequence_parallel));
  if (recipe.model.experts() != nullptr) {
    set("model.expert_model_parallel_size", layout.ep);
    set("model.expert_tensor_parallel_size", layout.etp);
    set("model.moe_token_dispatcher_type", text(deep ? "flex" : "alltoall"));
    if (deep) set("model.moe_flex_dispatcher_backend", text("deepep"));
    set("model.moe_shared_expert_overlap", is(false));
  }
  if (layout.predictions + recipe.model.prediction_layers > 0)
    set("model.mtp_num_layers", layout.predictions > 0 ? absl::StrCat(layout.predictions) : "None");
  set("model.recompute_granularity", text(full ? "full" : modules.empty() ? "" : "selective"));
  set("model.recompute_method", text(full ? "uniform" : ""));
  set("model.recompute_num_layers", full ? "1" : "None");
  if (!modules.empty()) set("model.recompute_modules", absl::StrCat("[\"", absl::StrJoin(modules, "\", \""), "\"]"));
  set("model.cross_entropy_loss_fusion", is(layout.loss != Loss::kPlain));
  set("model.cross_entropy_fusion_impl", text(layout.loss == Loss::kInPlace ? "te" : "native"));
  set("model.seq_length = cfg.dataset.seq_length", recipe.model.sequence);
  set("train.micro_batch_size", layout.micro_batch);
  set("train.global_batch_size", layout.global_batch());
  set("mixed_precision", absl::StrCat("get_mixed_precision_config(", text(NameIn(kPrecisions, layout.precision)), ")"));
  set("mixed_precision.grad_reduce_in_fp32", is(recipe.framework.gradient_bytes > kValueBytes));
  set("optimizer.use_distributed_optimizer = cfg.ddp.use_distributed_optimizer", is(layout.zero > 0));
  set("ddp.use_megatron_fsdp", is(layout.zero > 1));
  if (layout.zero > 1) {
    set("ddp.data_parallel_sharding_strategy", text(kShardingStrategies[layout.zero]));
    set("checkpoint.ckpt_format", text("fsdp_dtensor"));
  }
  // comm_overlap sets these two only for a distributed optimizer.
  if (layout.zero == 0) {
    set("ddp.overlap_grad_reduce", is(layout.overlap));
    set("ddp.overlap_param_gather", is(false));
  }
  set("comm_overlap", absl::StrCat("CommOverlapConfig(tp_comm_overlap=", is(layout.tp_overlap), ", overlap_p2p_comm=",
                                   is(layout.pp_overlap), ", batch_p2p_comm=", is(layout.pp > 1 && !layout.pp_overlap),
                                   ", overlap_grad_reduce=", is(layout.overlap),
                                   ", overlap_param_gather=", is(layout.overlap && layout.zero > 0),
                                   ", overlap_moe_expert_parallel_comm=", is(layout.ep_overlap), ")"));
  if (layout.offload) set("optimizer.optimizer_cpu_offload = cfg.optimizer.use_precision_aware_optimizer", is(true));
  if (layout.lora_rank > 0) set("peft.dim", layout.lora_rank);
  return out.Joined("\n");
}

std::string TorchtitanStages(const Recipe& recipe) {
  std::vector<std::string> chunks;
  uint32_t layer = 0;
  for (uint32_t chunk = 0; chunk < recipe.layout.chunks(); ++chunk) {
    Settings names;
    names.Add(chunk == 0, R"("tok_embeddings")");
    for (uint32_t i = 0; i < recipe.layout.LayersIn(chunk, recipe.model); ++i)
      names.Add(true, "\"layers.", layer++, "\"");
    names.Add(chunk + 1 == recipe.layout.chunks(), R"("norm", "output")");
    chunks.push_back(absl::StrCat("  [", names.Joined(", "), "],\n"));
  }
  return absl::StrCat("[\n", absl::StrJoin(chunks, ""), "]");
}

std::string TorchtitanConfig(const Recipe& recipe) {
  constexpr std::string_view kSchedules[] = {"1F1B", "GPipe", "InterleavedZeroBubble", "DualPipeV"};
  const Layout& layout = recipe.layout;
  const bool experts = recipe.model.experts() != nullptr;
  const std::string_view format = layout.precision == Precision::kFp8 ? "float8" : "mx";
  const bool interleaved = layout.schedule == PipelineSchedule::k1F1B && layout.interleave > 1;
  Settings out;
  out.Add(true, "# For torchtitan 0.2.1");
  out.Add(layout.precision != Precision::kBf16, "[model]\nconverters = [\"quantize.linear.", format,
          experts ? absl::StrCat("\", \"quantize.grouped_mm.", format) : "", "\"]\n[quantize.linear.", format,
          "]\nfilter_fqns = [\"output\", \"router.gate\"]",
          experts ? absl::StrCat("\n[quantize.grouped_mm.", format, "]\nfqns = [\"experts\"]") : "");
  out.Add(true, "[training]\nseq_len = ", recipe.model.sequence,
          "\nlocal_batch_size = ", layout.micro_batch * (layout.pp > 1 ? layout.micro_batches : 1),
          "\nglobal_batch_size = ", layout.global_batch());
  out.Add(true, "[parallelism]\ndata_parallel_replicate_degree = ", layout.zero == 0 ? layout.dp : 1,
          "\ndata_parallel_shard_degree = ", layout.zero == 0 ? 1 : layout.dp, "\ntensor_parallel_degree = ", layout.tp,
          "\ncontext_parallel_degree = ", layout.cp, "\npipeline_parallel_degree = ", layout.pp);
  out.Add(layout.zero == 2, R"(fsdp_reshard_after_forward = "never")");
  out.Add(layout.tp_overlap, "enable_async_tensor_parallel = true");
  out.Add(layout.cp > 1, "context_parallel_rotate_method = \"",
          layout.context_exchange == ContextExchange::kRing ? "alltoall" : "allgather", "\"");
  out.Add(layout.pp > 1, "pipeline_parallel_schedule = \"", interleaved ? "Interleaved" : "",
          NameIn(kSchedules, layout.schedule), "\"\npipeline_parallel_microbatch_size = ", layout.micro_batch,
          "\nmodule_fqns_per_model_part = ", TorchtitanStages(recipe));
  out.Add(experts, "expert_parallel_degree = ", layout.ep, "\nexpert_tensor_parallel_degree = ", layout.etp,
          "\nexpert_parallel_comm_backend = \"", layout.dispatcher == Dispatcher::kDeepEp ? "deepep" : "standard",
          "\"\npipeline_parallel_expert_parallel_overlap = ", layout.ep_overlap ? "true" : "false");
  out.Add(true, "[activation_checkpoint]\nmode = \"", layout.recompute == Recompute::kFull ? "full" : "none",
          "\"\n[compile]\nenable = true");
  return out.Joined("\n");
}

struct LauncherKind {
  std::string_view (*unsupported)(const Recipe&);
  std::string (*write)(const Recipe&);
};

// In the order of Launcher.
constexpr LauncherKind kLaunchers[] = {{UnsupportedByMegatronCore, MegatronFlags},
                                       {UnsupportedByMegatronCore, NemoConfig},
                                       {UnsupportedByTorchtitan, TorchtitanConfig}};

}  // namespace

std::string_view Unsupported(const Recipe& recipe) {
  return kLaunchers[static_cast<size_t>(recipe.framework.launcher)].unsupported(recipe);
}

void ChooseWhatRuns(const Model& model, const Framework& framework, v1::Layout& layout, Warnings& warnings) {
  if (framework.launcher == Launcher::kTorchtitan) {
    if (layout.has_mtp() || model.prediction_layers == 0) return;
    layout.set_mtp(0);
    warnings.Add(framework.name, " has no multi-token prediction, so the plan leaves it out");
    return;
  }
  const bool plain = std::ranges::any_of(framework.defaults, [](const auto& setting) {
    return setting.first == "loss" && SameName(setting.second, "plain");
  });
  if (framework.launcher == Launcher::kMegatron && layout.loss().empty() && !plain) layout.set_loss("fused");
  if (layout.cp_comm().empty() && layout.cp() != 1 && !CanShareAttention(model, ContextExchange::kRing))
    layout.set_cp_comm("a2a");
}

// One queue keeps Megatron's exchanges ahead of the products that hide them. FSDP and paired passes need several.
std::vector<std::string> EnvironmentOf(const Recipe& recipe) {
  const Layout& layout = recipe.layout;
  if (recipe.framework.launcher == Launcher::kTorchtitan) return {};
  if (layout.zero > 1 || layout.ep_overlap) return {"CUDA_DEVICE_MAX_CONNECTIONS=32"};
  if (layout.tp > 1 || layout.cp > 1) return {"CUDA_DEVICE_MAX_CONNECTIONS=1"};
  return {};
}

std::string LaunchOf(const Recipe& recipe) {
  return kLaunchers[static_cast<size_t>(recipe.framework.launcher)].write(recipe);
}

}  // namespace orrery::training
