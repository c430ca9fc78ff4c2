#include "engine/formats/remote_memory_file.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/document/document.h"
#include "engine/document/scalars.h"

namespace orrery::cluster {
namespace {

// By RemoteMemory::Sharing.
constexpr std::array<std::string_view, 4> kTypes = {"NO_MEMORY_EXPANSION", "PER_NPU_MEMORY_EXPANSION",
                                                    "PER_NODE_MEMORY_EXPANSION", "MEMORY_POOL"};

absl::StatusOr<double> NumberAt(std::string_view file, const Value& root, std::string_view key,
                                std::optional<double> fallback, double low, double high) {
  if (const Value* value = root.Find(key)) return At(value->Place(file), ParseNumber(value->text, low, high));
  if (fallback) return *fallback;
  return BadInput(file, ": this memory-type needs the key '", key, "'");
}

uint32_t NodeCount(const RemoteMemory& memory, uint32_t world) { return (world - 1) / memory.ranks_per_node + 1; }

}  // namespace

absl::StatusOr<RemoteMemory> ParseRemoteMemoryFile(std::string_view file, std::string_view text, uint32_t world,
                                                   Warnings& warnings) {
  ASSIGN_OR_RETURN(const Value root, ParseJsonObject(file, text));
  const Value* type = root.Find("memory-type");
  if (type == nullptr) return BadInput(file, ": lacks the key 'memory-type'");
  const auto* known = std::ranges::find_if(kTypes, [&](std::string_view name) { return SameName(name, type->text); });
  if (known == kTypes.end()) {
    return BadInput(type->Place(file), ": ", Quoted(type->text), " is not one of ", absl::StrJoin(kTypes, ", "));
  }
  RemoteMemory memory{.sharing = static_cast<RemoteMemory::Sharing>(known - kTypes.begin())};
  if (memory.sharing == RemoteMemory::Sharing::kAbsent) return memory;
  ASSIGN_OR_RETURN(memory.latency, NumberAt(file, root, "remote-mem-latency", 0, 0, 1e12));
  ASSIGN_OR_RETURN(memory.bytes_per_ns, NumberAt(file, root, "remote-mem-bw", std::nullopt, 1e-3, 1e12));
  if (memory.sharing != RemoteMemory::Sharing::kPerNode) return memory;

  ASSIGN_OR_RETURN(memory.ranks_per_node, NumberAt(file, root, "num-npus-per-node", std::nullopt, 1, UINT32_MAX));
  const uint32_t needed = NodeCount(memory, world);
  ASSIGN_OR_RETURN(const double nodes, NumberAt(file, root, "num-nodes", needed, 0, UINT32_MAX));
  if (nodes < needed) {
    warnings.Add(file, ": num-nodes is ", nodes, ", but ", world, " ranks need ", needed, ", so that many are used");
  }
  return memory;
}

std::string WriteRemoteMemoryFile(const RemoteMemory& memory, uint32_t world) {
  std::string text = "{\n  \"memory-type\": " + JsonString(MemoryTypeName(memory));
  const auto add = [&](std::string_view key, double value) {
    absl::StrAppend(&text, ",\n  \"", key, "\": ", ExactText(value));
  };
  if (memory.sharing != RemoteMemory::Sharing::kAbsent) {
    add("remote-mem-latency", static_cast<double>(memory.latency));
    add("remote-mem-bw", memory.bytes_per_ns);
  }
  if (memory.sharing == RemoteMemory::Sharing::kPerNode) {
    add("num-nodes", NodeCount(memory, world));
    add("num-npus-per-node", memory.ranks_per_node);
  }
  return text + "\n}\n";
}

std::string_view MemoryTypeName(const RemoteMemory& memory) { return kTypes[static_cast<size_t>(memory.sharing)]; }

}  // namespace orrery::cluster
