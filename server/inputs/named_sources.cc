#include "server/inputs/named_sources.h"

#include <algorithm>
#include <optional>
#include <string>

#include "base/status.h"
#include "base/text.h"
#include "base/wire/messages.h"
#include "orrery/v1/spot.pb.h"

namespace orrery::server {
namespace {

bool NamesFile(UserFiles& user, const std::string& value) {
  return value.find('/') != std::string::npos || value.ends_with(".json") || value.ends_with(".yaml") ||
         value.ends_with(".yml") || user.IsFile(value);
}

template <typename Source>
void AddPresetFiles(UserFiles& user, google::protobuf::Message& request) {
  for (Source* source : PartsOf<Source>(request)) {
    const std::string name = source->preset();
    if (NamesFile(user, name)) *source->mutable_file() = FileAt(name);
  }
}

// Nothing for a preset.
absl::StatusOr<std::optional<Path>> ConfigOf(UserFiles& user, const std::string& value) {
  if (Path inside = Path(value) / "config.json"; user.IsFolder(value) && user.IsFile(inside)) return inside;
  if (!NamesFile(user, value)) return std::nullopt;
  if (std::ranges::count(value, '/') == 1 && !value.ends_with(".json") && !value.starts_with('/') &&
      !user.Exists(value))
    return BadInput("`model`: ", Quoted(value), " is no file; nothing is downloaded, so pass its config.json");
  return value;
}

absl::Status AddFabricFile(UserFiles& user, v1::FabricSource& fabric) {
  const std::string name = fabric.spec();
  const bool bare = name.find('/') == std::string::npos;
  // A long sweep of specs would otherwise have the client search for each.
  if (name.find(':') < name.find_first_of("/.")) return absl::OkStatus();
  if (user.Exists(name)) {
    *fabric.mutable_file() = FileAt(name);
  } else if (const Path shipped = Path(kTopologyFolder) / name; bare && user.IsFile(shipped)) {
    *fabric.mutable_file() = FileAt(shipped);
  } else {
    return BadInput("there is no topology file ", name, bare ? absl::StrCat(", here or in ", kTopologyFolder) : "",
                    "; a generated fabric is written like torus:4x4x8 or switch:8");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status AddNamedFiles(UserFiles& user, google::protobuf::Message& request) {
  for (v1::TrainingWorkload* model : PartsOf<v1::TrainingWorkload>(request)) {
    ASSIGN_OR_RETURN(const std::optional<Path> config, ConfigOf(user, model->preset()));
    if (config) *model->mutable_config() = FileAt(*config);
  }
  for (v1::SpotRequest* spot : PartsOf<v1::SpotRequest>(request)) {
    ASSIGN_OR_RETURN(const std::optional<Path> config, ConfigOf(user, spot->profile().model()));
    if (!config) continue;
    v1::SimulateRequest& simulation = *spot->mutable_step_simulation()->mutable_simulation();
    if (simulation.model().has_dimensions()) return BadInput("give `model` or `dimensions`, not both");
    if (!simulation.has_model() && simulation.workload_case() != v1::SimulateRequest::WORKLOAD_NOT_SET)
      return BadInput("`model` names a generated model, and `step_simulation` gives another workload");
    *simulation.mutable_model()->mutable_config() = FileAt(*config);
    spot->mutable_profile()->clear_model();
  }
  AddPresetFiles<v1::ClusterSource>(user, request);
  AddPresetFiles<v1::FrameworkSource>(user, request);
  for (v1::FabricSource* fabric : PartsOf<v1::FabricSource>(request)) {
    if (!fabric->spec().empty()) RETURN_IF_ERROR(AddFabricFile(user, *fabric));
  }
  return absl::OkStatus();
}

}  // namespace orrery::server
