#include "engine/trace/kernel_names.h"

#include <algorithm>
#include <initializer_list>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace orrery::trace {

bool IsLibraryKernel(std::string_view name) {
  absl::ConsumePrefix(&name, "void ");
  return absl::StartsWithIgnoreCase(name, "nccl") || absl::StartsWithIgnoreCase(name, "rccl") ||
         absl::StartsWithIgnoreCase(name, "msccl");
}

std::string_view CustomOperation(std::string_view kernel) {
  // Template arguments name the reductions within a block.
  std::string name = absl::AsciiStrToLower(absl::StrReplaceAll(kernel, {{"(anonymous namespace)", ""}, {"_", ""}}));
  absl::StrReplaceAll({{"small", ""}}, &name);  // as in small_reduce
  name.resize(std::min(name.size(), name.find_first_of("(<")));
  const auto has = [&](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return absl::StrContains(name, part); });
  };
  // Inductor names a kernel after the collective that it prepares, and a fused product is mostly compute.
  if (name.starts_with("triton") || has({"copy", "gemm", "matmul", "layout", "permute"})) return "";
  if (has({"deepep", "hybridep", "moriep", "epdispatch", "epcombine"}))
    return has({"dispatch", "combine"}) ? "all_to_all" : has({"barrier", "notify"}) ? "unknown" : "";
  if (has({"alltoall", "all2all", "moea2a"})) return "all_to_all";
  if (has({"reducescatter"})) return "reduce_scatter";
  if (has({"allgather"})) return "all_gather";
  if (has({"allreduce", "crossdevicereduce", "quickreduce"})) return "all_reduce";
  return has({"nvshmem", "rocshmem", "multimem", "userbuffers", "symmetricmemory"}) ? "unknown" : "";
}

bool IsCustomCollective(std::string_view op) {
  return op.starts_with("symm_mem::") || op.ends_with("::all_reduce") || op.ends_with("::qr_all_reduce");
}

}  // namespace orrery::trace
