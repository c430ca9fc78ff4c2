// A layout in a framework's own words.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/core/warnings.h"
#include "engine/training/recipe.h"

namespace orrery::training {

// What the framework has no setting for, as Orrery's options; empty if it can run the layout.
std::string_view Unsupported(const Recipe& recipe);

// Of the choices that a plan does not search, sets those that are open and whose defaults the framework cannot run.
void ChooseWhatRuns(const Model& model, const Framework& framework, v1::Layout& layout, Warnings& warnings);

// The variables that a launch needs, as NAME=VALUE.
std::vector<std::string> EnvironmentOf(const Recipe& recipe);

// Megatron-LM's flags, Megatron-Bridge's Python or torchtitan's TOML. The layout must not be Unsupported().
std::string LaunchOf(const Recipe& recipe);

}  // namespace orrery::training
