#include "engine/formats/system_file.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/document/document.h"
#include "engine/document/scalars.h"

namespace orrery::cluster {
namespace {

// By AlgorithmKind, and by SchedulingPolicy.
constexpr std::array<std::string_view, 4> kAlgorithms = {"ring", "direct", "halvingDoubling", "doubleBinaryTree"};
constexpr std::array<std::string_view, 3> kSchedulings = {"LIFO", "FIFO", "EXPLICIT"};

// ASTRA-sim holds the count in an int, so this is how a file says "all".
constexpr int64_t kAllChunksInFile = INT32_MAX;

// The last five describe the shared bus, which has its own warning.
constexpr std::string_view kKeysWithoutEffect[] = {
    "boost-mode", "trace-enabled",        "track-local-mem", "local-mem-trace-filename", "L", "o", "g",
    "G",          "local-reduction-delay"};

absl::StatusOr<AlgorithmChoice> ParseAlgorithm(std::string_view text) {
  const std::string_view name = text.substr(0, text.find_first_of("0123456789"));
  const std::string_view digits = text.substr(name.size());
  for (size_t i = 0; i < kAlgorithms.size(); ++i) {
    AlgorithmChoice choice{.kind = static_cast<AlgorithmKind>(i)};
    choice.flat = SameName(name, absl::StrCat("one", kAlgorithms[i]));
    if (!choice.flat && !SameName(name, kAlgorithms[i])) continue;
    if (digits.empty()) return choice;
    if (choice.kind == AlgorithmKind::kDirect && absl::SimpleAtoi(digits, &choice.window) && choice.window > 0) {
      return choice;
    }
  }
  return BadInput(Quoted(text), " is not an algorithm; choose from ", absl::StrJoin(kAlgorithms, ", "),
                  ", direct<window>, oneRing, oneDirect, oneDirect<window>, oneHalvingDoubling");
}

absl::StatusOr<std::vector<AlgorithmChoice>> ParseAlgorithms(const Value& list) {
  std::vector<AlgorithmChoice> choices;
  for (const Value& item : list.AsList()) {
    ASSIGN_OR_RETURN(const AlgorithmChoice choice, ParseAlgorithm(item.text));
    if (choice.flat && !choices.empty() && !choices[0].flat) {
      return BadInput(Quoted(item.text), " runs over all ranks at once, so it has to be first in the list");
    }
    choices.push_back(choice);
  }
  return choices;
}

absl::StatusOr<std::string> ParsePath(const Value& value) {
  const std::span<const Value> paths = value.AsList();
  if (paths.empty()) return "";
  if (paths.size() > 1 || paths[0].kind != Value::Kind::kScalar) return BadInput("must hold one path");
  return paths[0].text;
}

absl::StatusOr<SchedulingPolicy> ParseScheduling(std::string_view name) {
  for (size_t i = 0; i < kSchedulings.size(); ++i) {
    if (SameName(name, kSchedulings[i])) return static_cast<SchedulingPolicy>(i);
  }
  return BadInput(Quoted(name), " is not a policy; choose from ", absl::StrJoin(kSchedulings, ", "));
}

template <typename Target, typename Parsed>
absl::Status Set(Target& target, absl::StatusOr<Parsed> parsed) {
  if (!parsed.ok()) return std::move(parsed).status();
  target = static_cast<Target>(*std::move(parsed));
  return absl::OkStatus();
}

absl::Status SetScaled(double& target, const absl::StatusOr<double>& parsed, double unit) {
  if (parsed.ok()) target = *parsed * unit;
  return parsed.status();
}

absl::Status ReadNccl(const Value& section, SystemFile& file) {
  nccl::Settings& nccl = file.nccl.emplace();
  if (section.kind != Value::Kind::kMap) return BadInput("must hold keys such as generation");
  const auto read = [&](const Value& entry) -> absl::Status {
    const auto is = [&](std::string_view key) { return SameName(entry.key, key); };
    if (is("generation")) return Set(nccl.constants, nccl::FindConstants(entry.text));
    if (is("nvls")) return Set(nccl.nvls, ParseSwitch(entry.text));
    if (is("launch-scale")) return Set(nccl.launch_scale, ParseNumber(entry.text, 0, 1e9));
    if (is("hop-scale")) return Set(nccl.hop_scale, ParseNumber(entry.text, 0, 1e9));
    if (is("proxy-scale")) return Set(nccl.proxy_scale, ParseNumber(entry.text, 0, 1e9));
    if (is("algorithms")) return Set(nccl.algorithms, nccl::Filter::OfAlgorithms(entry.text));
    if (is("protocols")) return Set(nccl.protocols, nccl::Filter::OfProtocols(entry.text));
    if (is("domain-gpus")) return Set(file.domain.gpus, ParseWhole(entry.text, 1, kMostHosts));
    if (is("domain-wiring")) return Set(file.domain.wiring, ParseDomainWiring(entry.text));
    return BadInput(
        "is not generation, nvls, launch-scale, hop-scale, proxy-scale, algorithms, protocols, domain-gpus or "
        "domain-wiring");
  };
  for (const Value& entry : section.items) RETURN_IF_ERROR(At(entry.key, read(entry)));
  return absl::OkStatus();
}

std::string NcclText(const nccl::Settings& nccl, Domain domain) {
  return absl::StrCat(R"({"generation": )", JsonString(nccl.constants.gpu.name), R"(, "nvls": )", nccl.nvls ? 1 : 0,
                      R"(, "launch-scale": )", ExactText(nccl.launch_scale), R"(, "hop-scale": )",
                      ExactText(nccl.hop_scale), R"(, "proxy-scale": )", ExactText(nccl.proxy_scale),
                      R"(, "algorithms": )", JsonString(nccl.algorithms.text()), R"(, "protocols": )",
                      JsonString(nccl.protocols.text()), R"(, "domain-gpus": )", domain.gpus, R"(, "domain-wiring": )",
                      JsonString(NameIn(kDomainWiringNames, domain.wiring)), "}");
}

absl::Status ReadEntry(const Value& entry, std::string_view place, SystemFile& file, Warnings& warnings) {
  System& system = file.system;
  const std::string& text = entry.text;
  const auto is = [&](std::string_view key) { return SameName(entry.key, key); };
  if (is("preferred-dataset-splits")) return Set(system.splits, ParseWhole(text, 1, kMostSplits));
  if (is("active-chunks-per-dimension")) return Set(system.active_chunks, ParseWhole(text, 1, kAllChunksInFile));
  if (is("collective-optimization")) return Set(system.local_bandwidth_aware, ParseCollectiveOptimization(text));
  if (is("scheduling-policy")) return Set(system.scheduling, ParseScheduling(text));
  if (is("endpoint-delay")) return Set(system.endpoint_delay, ParseNumber(text, 0, kLongestEndpointDelayNs));
  if (is("roofline-enabled")) return Set(system.roofline, ParseSwitch(text));
  if (is("peak-perf")) return SetScaled(system.peak_flops, ParseNumber(text, 0, 1e12), 1e12);
  if (is("replay-only")) return Set(system.replay_only, ParseSwitch(text));
  if (is("per-node-custom-implementation")) return Set(file.per_node_file, ParsePath(entry));
  if (is("num-queues-per-dim")) return Set(system.queues_per_dimension, ParseWhole(text, 1, kMostQueues));
  if (is("rendezvous-protocol")) return Set(system.rendezvous, ParseSwitch(text));
  if (is("conventions")) return Set(file.conventions, ParseConventions(text));
  if (is("nccl")) return ReadNccl(entry, file);
  if (is("adaptive-routing")) return Set(file.adaptive_routing, ParseSwitch(text));
  if (is("local-mem-bw")) {
    return SetScaled(system.local_memory_bytes_per_second,
                     ParseNumber(text, kSlowestMemoryGbPerS, kFastestMemoryGbPerS), 1e9);
  }
  if (is("model-shared-bus")) {
    ASSIGN_OR_RETURN(const bool shared, ParseSwitch(text));
    if (shared) warnings.Add(place, ": the bus between GPU and NIC is not modelled, so L, o, g and G have no effect");
    return absl::OkStatus();
  }
  for (size_t kind = 0; kind < kCollectiveKindCount; ++kind) {
    const std::string key = ImplementationKey(static_cast<CollectiveKind>(kind));
    if (is(key)) return Set(system.collectives[kind].algorithms, ParseAlgorithms(entry));
    if (is(key + "-custom") || is(key + "-chakra")) return Set(file.custom_prefixes[kind], ParsePath(entry));
  }
  if (std::ranges::none_of(kKeysWithoutEffect, is)) warnings.Add(place, ": this key is unknown and has no effect");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SystemFile> ParseSystemFile(std::string_view file, std::string_view text, Warnings& warnings) {
  constexpr size_t kMostKeys = 1000;
  ASSIGN_OR_RETURN(const Value root, ParseJsonObject(file, text));
  if (root.items.size() > kMostKeys) return OverLimit(file, ": a system file may hold at most ", kMostKeys, " keys");
  SystemFile parsed;
  parsed.system.active_chunks = 1;
  parsed.system.local_bandwidth_aware = false;
  for (const Value& entry : root.items) {
    if (entry.kind == Value::Kind::kNull) continue;
    const std::string place = entry.Place(file);
    RETURN_IF_ERROR(At(place, ReadEntry(entry, place, parsed, warnings)));
  }
  for (const Value& entry : root.items) {
    if (!parsed.nccl || SameName(entry.key, "nccl") || SameName(entry.key, "adaptive-routing")) continue;
    return BadInput(entry.Place(file),
                    ": does not go with the key nccl, under which collectives do not run by dimension");
  }
  if (parsed.nccl) parsed.system = {};
  if (parsed.system.active_chunks == kAllChunksInFile) parsed.system.active_chunks = kAllChunks;
  if (parsed.system.roofline && parsed.system.peak_flops < 1) {
    return BadInput(file, ": roofline-enabled needs a peak-perf above 0, in TFLOP/s");
  }
  return parsed;
}

std::string WriteSystemFile(const SystemFile& file) {
  const System& system = file.system;
  std::vector<std::string> lines;
  const auto add = [&](std::string_view key, const auto&... value) {
    lines.push_back(absl::StrCat("  \"", key, "\": ", value...));
  };
  const auto text = [&] { return absl::StrCat("{\n", absl::StrJoin(lines, ",\n"), "\n}\n"); };
  if (file.adaptive_routing) add("adaptive-routing", 1);
  if (file.nccl) {
    add("nccl", NcclText(*file.nccl, file.domain));
    return text();
  }
  add("scheduling-policy", JsonString(SchedulingName(system.scheduling)));
  add("endpoint-delay", system.endpoint_delay);
  add("active-chunks-per-dimension", std::min<int64_t>(system.active_chunks, kAllChunksInFile));
  add("preferred-dataset-splits", system.splits);
  for (size_t kind = 0; kind < kCollectiveKindCount; ++kind) {
    const std::string key = ImplementationKey(static_cast<CollectiveKind>(kind));
    std::vector<std::string> names;
    for (const AlgorithmChoice& choice : system.collectives[kind].algorithms) {
      names.push_back(JsonString(AlgorithmName(choice)));
    }
    if (!names.empty()) add(key, "[", absl::StrJoin(names, ", "), "]");
    if (!file.custom_prefixes[kind].empty()) add(key + "-custom", "[", JsonString(file.custom_prefixes[kind]), "]");
  }
  if (!file.per_node_file.empty()) add("per-node-custom-implementation", JsonString(file.per_node_file));
  add("collective-optimization", JsonString(OptimizationName(system)));
  add("local-mem-bw", ExactText(system.local_memory_bytes_per_second / 1e9));
  add("roofline-enabled", system.roofline ? 1 : 0);
  add("peak-perf", ExactText(system.peak_flops / 1e12));
  add("replay-only", system.replay_only ? 1 : 0);
  add("num-queues-per-dim", system.queues_per_dimension);
  add("rendezvous-protocol", system.rendezvous ? 1 : 0);
  if (file.conventions) add("conventions", JsonString(ConventionsName(*file.conventions)));
  return text();
}

absl::StatusOr<std::map<uint64_t, std::string>> ParsePerNodeFile(std::string_view file, std::string_view text) {
  ASSIGN_OR_RETURN(const Value root, ParseYaml(file, text));
  if (root.kind != Value::Kind::kMap && root.kind != Value::Kind::kNull) {
    return BadInput(file, ": must hold lines such as '7: path/to/prefix'");
  }
  std::map<uint64_t, std::string> prefixes;
  for (const Value& entry : root.items) {
    uint64_t id = 0;
    if (!absl::SimpleAtoi(entry.key, &id)) return BadInput(entry.Place(file), ": the key is not a node's id");
    ASSIGN_OR_RETURN(prefixes[id], At(entry.Place(file), ParsePath(entry)));
    if (prefixes[id].empty()) return BadInput(entry.Place(file), ": must hold one path");
  }
  return prefixes;
}

absl::StatusOr<bool> ParseCollectiveOptimization(std::string_view name) {
  if (SameName(name, "localBWAware")) return true;
  if (SameName(name, "baseline") || SameName(name, "none")) return false;
  return BadInput(Quoted(name), " is not an optimisation; choose from baseline, none, localBWAware");
}

absl::StatusOr<Conventions> ParseConventions(std::string_view name) {
  if (SameName(name, "astra-sim")) return Conventions::AstraSim();
  if (SameName(name, "physical")) return Conventions::Physical();
  return BadInput(Quoted(name), " is not a set of conventions; choose from astra-sim, physical");
}

absl::StatusOr<DomainWiring> ParseDomainWiring(std::string_view name) {
  return ParseName<DomainWiring>(name, kDomainWiringNames);
}

std::string AlgorithmName(const AlgorithmChoice& choice) {
  std::string name(kAlgorithms[static_cast<size_t>(choice.kind)]);
  if (choice.flat) {
    name[0] = absl::ascii_toupper(name[0]);
    name.insert(0, "one");
  }
  if (choice.window > 0) absl::StrAppend(&name, choice.window);
  return name;
}

std::string ImplementationKey(CollectiveKind kind) {
  return absl::StrReplaceAll(NameOf(kind), {{"_", "-"}}) + "-implementation";
}

std::string_view SchedulingName(SchedulingPolicy policy) { return kSchedulings[static_cast<size_t>(policy)]; }

std::string_view OptimizationName(const System& system) {
  return system.local_bandwidth_aware ? "localBWAware" : "baseline";
}

std::string_view ConventionsName(const Conventions& conventions) {
  return conventions == Conventions::Physical() ? "physical" : "astra-sim";
}

}  // namespace orrery::cluster
