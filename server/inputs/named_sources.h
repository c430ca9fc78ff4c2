// Tells the names of presets and generators from paths.
#pragma once

#include "absl/status/status.h"
#include "server/inputs/user_files.h"

namespace orrery::server {

// Where run_ns3.py keeps them.
inline constexpr const char* kTopologyFolder = "configs/astra-sim/topos";

// Wherever a model, cluster, framework or fabric in `request` is named by a path, puts that file in its place.
absl::Status AddNamedFiles(UserFiles& user, google::protobuf::Message& request);

}  // namespace orrery::server
