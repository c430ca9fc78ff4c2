// What the name of a profiler trace or a Chakra file says about it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace orrery {

// Where ROCm-ASTRAsim's scripts keep profiler traces.
inline constexpr const char* kDefaultTraceFolder = "data/chakra/pytorch_traces";

struct TraceName {
  bool is_json = false;        // ends in .json or .json.gz
  bool is_host_trace = false;  // host_<rank>_<tag>.json, the execution trace beside a device trace
  std::optional<uint32_t> rank;
  std::optional<uint32_t> epoch;
  std::string tag;  // of device_<rank>_<tag>.json
};

// Reads device_3_resnet50.json, trace_rank_3_epoch_1.json, rank-3.<time>.pt.trace.json.gz, worker3... and the like.
// Folders before the name are ignored.
TraceName ParseTraceName(std::string_view path);

struct RankFile {
  std::string_view prefix;
  uint32_t rank = 0;
};

// Reads <prefix>.<rank>.et, which may end in .gz.
std::optional<RankFile> ParseRankFile(std::string_view name);

}  // namespace orrery
