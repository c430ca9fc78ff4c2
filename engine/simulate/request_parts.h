// The parts of ReadRequest() that read files. Each needs all that comes before its own part in `request`.
#pragma once

#include <string_view>
#include <vector>

#include "engine/simulate/request.h"

namespace orrery::simulate {

absl::Status ReadNetwork(const v1::SimulateRequest& message, FileSource& files, Request& request, Warnings& warnings);
absl::Status ReadPolicy(const v1::SimulateRequest& message, const JobContext& context, Request& request,
                        Warnings& warnings);

// The files behind a path that is written inside another input; none if the message lacks them. Warns if they
// are not at that path, neither from the working directory nor from the folder of the input.
std::vector<const v1::InputFile*> FilesBehind(const v1::SimulateRequest& message, std::string_view named_in,
                                              std::string_view path, Warnings& warnings);

}  // namespace orrery::simulate
