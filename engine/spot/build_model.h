#pragma once

#include "absl/status/statusor.h"
#include "engine/core/warnings.h"
#include "engine/spot/trial/model.h"

namespace orrery::v1 {
class SpotProfile;
}

namespace orrery::spot {

inline constexpr double kUsualStartupMs = 45'000;

// What the runs will ask of a profile.
struct ModelNeeds {
  int peak_instances = 0;
  bool spot_price = true;
  bool bamboo = false;
  bool elastic = false;
  bool checkpoints = false;
};

// The most pipelines of `stages` that the runs look up. The elastic strategy interpolates, so it rounds up.
int MostPipelines(const ModelNeeds& needs, int stages);

// Fails if a needed key is missing or a figure is out of range at any size. Warns of each default that it assumes.
absl::StatusOr<Model> BuildModel(const v1::SpotProfile& profile, const ModelNeeds& needs, Warnings& warnings);

}  // namespace orrery::spot
