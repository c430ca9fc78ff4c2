// What the name of a kernel or of its operator says about communication.
#pragma once

#include <string_view>

namespace orrery::trace {

// NCCL's, RCCL's or MSCCL's.
bool IsLibraryKernel(std::string_view name);

// For any other kernel that communicates, its operation: "all_reduce", "all_gather", "reduce_scatter", "all_to_all" or
// "unknown". Empty for one that computes.
std::string_view CustomOperation(std::string_view kernel);

// Whether an operator's first input is what its kernel exchanges.
bool IsCustomCollective(std::string_view op);

}  // namespace orrery::trace
